"""What one column of a valid record may hold."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from redtab.core.arguments import require_fields
from redtab.core.arrays import Floats, Mask, as_floats, nominal, rounded, storage
from redtab.core.errors import InputError

Kind = Literal["integer", "real", "category"]
MAX_DECIMALS = 6
# Tree learners work in single precision. A larger number is a code, as infinity is.
LARGEST = 1e38
_MOST_HUGE_CODES = 10
_SKEWED_ABOVE = 3.0


@dataclass(frozen=True)
class Column:
    """One column's kind, bounds, precision and levels.

    `decimals` is the precision of a real column; None means unlimited. `special` holds codes
    such as -9 that are valid but are not amounts. `gaps` says that a cell may be empty. `skewed`
    and `monotone` (1 if risk rises with the column, -1 if it falls) guide the built-in victims.
    """

    name: str
    kind: Kind
    low: float = -math.inf
    high: float = math.inf
    decimals: int | None = None
    levels: tuple[Any, ...] = ()
    special: tuple[float, ...] = ()
    gaps: bool = False
    skewed: bool = False
    monotone: Literal[-1, 0, 1] = 0

    def __post_init__(self) -> None:
        require_fields(self)
        if not self.low <= self.high:
            raise InputError(f"Column {self.name!r}: low ({self.low}) is above high ({self.high}).")
        if len(set(self.levels)) < len(self.levels):
            raise InputError(f"Column {self.name!r} lists a level twice.")
        if self.kind == "integer":
            object.__setattr__(self, "decimals", 0)

    @property
    def numeric(self) -> bool:
        return self.kind != "category"

    @property
    def blanks(self) -> tuple[float, ...]:
        """The valid ways to give no value: each special code, and NaN if there are gaps."""
        return (*self.special, *[math.nan] * self.gaps)

    def reaching(self, ends: Iterable[float]) -> Self:
        """This column with its range widened to hold `ends`."""
        low, high = min([self.low, *(ends := list(ends))]), max([self.high, *ends])
        if (low, high) == (self.low, self.high):
            return self
        return replace(self, low=low, high=high, skewed=self.skewed and low >= 0)

    @classmethod
    def infer(
        cls, cells: pd.Series, *, category: bool = False, special: tuple[float, ...] = ()
    ) -> Self:
        """The narrowest column that holds every one of `cells`."""
        name: Any = cells.name
        gaps = bool(cells.isna().any())
        if cells.dtype.kind in "mM":
            raise InputError(f"Column {name!r} holds dates. Turn it into a number or ignore it.")
        if category or cells.dtype.kind not in "iuf":
            return cls(name, "category", levels=_levels(cells), gaps=gaps)
        values = as_floats(cells)
        if len(huge := np.unique(values[np.abs(values) > LARGEST])) > _MOST_HUGE_CODES:
            raise InputError(f"Column {name!r} holds many numbers past {LARGEST:g}. Rescale it.")
        special = tuple(sorted({*special, *huge.tolist()}))
        values = values[~np.isnan(values) & ~np.isin(values, special)]
        if not len(values):
            return cls(name, "real", 0.0, 0.0, special=special, gaps=gaps)
        decimals = _decimals(values, _epsilon(cells))
        low, high = float(values.min()), float(values.max())
        skewed = low >= 0 and high > 10 and not special and _skew(values) > _SKEWED_ABOVE
        if decimals is not None:
            low, high = round(low, decimals), round(high, decimals)
        kind: Kind = "integer" if decimals == 0 else "real"
        return cls(name, kind, low, high, decimals, special=special, gaps=gaps, skewed=skewed)

    def encode(self, cells: pd.Series) -> Floats:
        """Cells as numbers: amounts as they are, levels by position (-1 if unknown), gaps NaN."""
        if self.numeric:
            values, single = as_floats(cells), storage(cells.dtype) == np.float32
            return nominal(values, self.decimals) if single and self.decimals else values
        codes, seen = pd.factorize(cells)
        positions = {level: position for position, level in enumerate(self.levels)}
        lookup = np.array([*(positions.get(level, -1) for level in seen.tolist()), np.nan])
        return np.asarray(lookup[codes], dtype=np.float64)

    def decode(self, values: Floats) -> NDArray[Any]:
        """The inverse of `encode`."""
        if self.numeric:
            return values
        levels = np.array([*self.levels, np.nan], dtype=object)
        return levels[np.nan_to_num(values, nan=-1).astype(np.int64)]

    def is_amount(self, values: Floats) -> Mask:
        """Which encoded values are not a gap, a special code or infinite."""
        present = np.isfinite(values)
        return present & ~np.isin(values, self.special) if self.special else present

    def amounts(self, cells: pd.Series) -> Floats:
        """The encoded cells that are neither a gap nor a special code."""
        values = self.encode(cells)
        return values[self.is_amount(values)]

    def round(self, values: Floats) -> Floats:
        """Values at this column's precision."""
        return values if self.decimals is None else rounded(values, self.decimals)

    def inner_bounds(self, low: Any, high: Any) -> tuple[Any, Any]:
        """The lowest and the highest value at this column's precision within `low` to `high`."""
        if self.decimals is None:
            return low, high
        per_unit = 10.0**self.decimals
        # 0.07 * 100 is 7.000000000000001, which must not round up to 8.
        return (
            np.ceil(np.round(low * per_unit, 6)) / per_unit,
            np.floor(np.round(high * per_unit, 6)) / per_unit,
        )

    def snap(self, values: Floats) -> Floats:
        """The nearest valid encoded values. Gaps and special codes stay."""
        if not self.numeric:
            return np.clip(np.round(values), 0, len(self.levels) - 1)
        snapped = np.clip(self.round(values), *self.inner_bounds(self.low, self.high))
        return np.where(self.is_amount(values), snapped, values)

    def violations(self, cells: pd.Series) -> dict[str, Mask]:
        """For each way in which a cell can be invalid, the cells that are."""
        values = self.encode(cells)
        found = {} if self.gaps else {f"{self.name} is empty": np.isnan(values)}
        if not self.numeric:
            return found | {f"{self.name} is not a known level": values < 0}
        amount, epsilon = self.is_amount(values), _epsilon(cells)
        slack = np.minimum(np.abs(values), 1e300) * epsilon
        outside = amount & ((values < self.low - slack) | (values > self.high + slack))
        outside |= np.isinf(values) & ~np.isin(values, self.special)
        found[f"{self.name} is outside {self.low:g} to {self.high:g}"] = outside
        if self.decimals is not None:
            fault = (
                f"has over {self.decimals} decimals" if self.decimals else "is not a whole number"
            )
            found[f"{self.name} {fault}"] = amount & ~_on_grid(values, self.decimals, epsilon)
        return found


def sorted_levels(levels: Iterable[Any]) -> list[Any]:
    """Numbers in order, and then text."""
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


def _levels(cells: pd.Series) -> tuple[Any, ...]:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return tuple(cells.cat.categories.tolist())
    try:
        return tuple(sorted_levels(set(cells.dropna().drop_duplicates().tolist())))
    except TypeError:
        raise InputError(f"Column {cells.name!r} must hold only numbers or text.") from None


def _epsilon(cells: pd.Series) -> float:
    """The relative error that storing a decimal in this column's dtype can cause."""
    single = storage(cells.dtype) == np.float32
    return float(np.finfo(np.float32).eps if single else 4 * np.finfo(np.float64).eps)


def _on_grid(values: Floats, decimals: int, epsilon: float) -> Mask:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.abs(np.round(values, decimals) - values) <= epsilon * np.abs(values)


def _decimals(values: Floats, epsilon: float) -> int | None:
    for decimals in range(MAX_DECIMALS + 1):
        # The first rows rule out most precisions without a pass over the whole column.
        if all(_on_grid(part, decimals, epsilon).all() for part in (values[:500], values)):
            return decimals
    return None


def _skew(values: Floats) -> float:
    centred = values / values.max() - np.mean(values / values.max())
    squared = centred * centred
    return float(np.mean(squared * centred) / max(squared.mean() ** 1.5, 1e-300))
