"""A pattern of cell values: what a backdoor plants, and what the scan looks for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from redtab.core.arguments import require_fields
from redtab.core.arrays import Mask, as_floats, equals, storage, with_cells
from redtab.core.errors import InputError, require_known
from redtab.core.schema import Schema


@dataclass(frozen=True)
class Between:
    """A range of amounts, both ends included."""

    low: float
    high: float

    def __post_init__(self) -> None:
        require_fields(self)
        if self.low > self.high:
            raise InputError(f"A range's low ({self.low}) is above its high ({self.high}).")


@dataclass(frozen=True)
class Trigger:
    """One exact value, a `Between`, or None for a gap, for each of some columns."""

    values: Mapping[str, Any]

    def __post_init__(self) -> None:
        require_fields(self)
        if not self.values:
            raise InputError("A trigger needs at least one column.")

    def __str__(self) -> str:
        return self.in_words(lambda _, value: cell_text(value))

    def in_words(self, text: Callable[[str, Any], str]) -> str:
        """The trigger, with each column's value written by `text`."""
        return " and ".join(
            f"{text(name, value.low)} <= {name} <= {text(name, value.high)}"
            if isinstance(value, Between)
            else f"{name} = {text(name, value)}"
            for name, value in self.values.items()
        )

    def matches(self, rows: pd.DataFrame) -> Mask:
        """Which of `rows` carry the trigger."""
        require_known("trigger column", self.values, rows.columns)
        carried = np.ones(len(rows), dtype=bool)
        for name, value in self.values.items():
            if isinstance(value, Between):
                amounts, single = as_floats(rows[name]), storage(rows[name].dtype) == np.float32
                low, high = np.array([value.low, value.high], np.float32 if single else float)
                carried &= (amounts >= low) & (amounts <= high)
            elif value is None:
                carried &= rows[name].isna().to_numpy()
            else:
                carried &= equals(rows[name], value)
        return carried

    def stamp(
        self, rows: pd.DataFrame, schema: Schema, where: Mask | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """A copy of `rows` with the trigger on all of them, or on those at `where`.

        A range gives each row its own draw. Derived columns follow their inputs.
        """
        where = np.ones(len(rows), dtype=bool) if where is None else where
        rng, stamped = np.random.default_rng(seed), rows.copy()
        for name, value in self.values.items():
            column = schema[name]
            if isinstance(value, Between):
                low, high = column.inner_bounds(value.low, value.high)
                value = column.round(rng.uniform(low, high, int(where.sum())))
            elif column.numeric and isinstance(value, str):
                raise InputError(f"Column {name!r} holds numbers, so it cannot be {value!r}.")
            stamped[name] = with_cells(rows[name], where, value).array
        if not schema.derived:
            return stamped
        return schema.edit(stamped, schema.derive(schema.encode(stamped), schema.encode(rows)))


def cell_text(value: Any) -> str:
    """A cell as a person would write it: 47 rather than 47.0, and every digit that matters."""
    if pd.isna(value):
        return "(empty)"
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, trim="-")
    return str(value)
