"""Charts and tables as plain data, so that a page can be drawn again from its JSON."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from redtab.core.estimates import Estimate

Plain = bool | int | float | str | None
Cell = Plain | Estimate


def plain(value: Any) -> Plain:
    """A value as JSON can hold it. Gaps become None."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


@dataclass(frozen=True)
class Series:
    """One line, set of bars or row of a heat map. A `control` is drawn muted."""

    label: str
    x: tuple[Plain, ...]
    y: tuple[float | None, ...]
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    control: bool = False

    @classmethod
    def of(cls, label: str, x: Iterable[Any], y: Iterable[Any], *, control: bool = False) -> Self:
        """A series of numbers, or of `Estimate`s, whose intervals are then drawn."""
        points = list(y)
        estimates = [point for point in points if isinstance(point, Estimate)]
        values = [float(point.value if estimates else point) for point in points]
        return cls(
            str(label),
            tuple(map(plain, x)),
            tuple(value if math.isfinite(value) else None for value in values),
            tuple(estimate.low for estimate in estimates),
            tuple(estimate.high for estimate in estimates),
            control,
        )


@dataclass(frozen=True)
class Chart:
    """Lines, horizontal bars, stacked areas or a heat map.

    For bars and heat maps, `x` holds names. `y_label` always names the measured value. With
    `steps`, each value holds up to the next `x`. `marks` are named places on the x axis.
    """

    kind: Literal["line", "bar", "stack", "heat"]
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log_x: bool = False
    log_y: bool = False
    y_range: tuple[float, float] | None = None
    steps: bool = False
    marks: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "series", tuple(self.series))


@dataclass(frozen=True)
class Table:
    """A small table of plain values and `Estimate`s. `verbatim` columns show every digit."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    verbatim: tuple[str, ...] = ()

    @classmethod
    def of(cls, title: str, frame: pd.DataFrame) -> Self:
        """A frame's cells. Its index is kept only if it has a name."""
        if any(name is not None for name in frame.index.names):
            frame = frame.reset_index()
        rows = tuple(
            tuple(cell if isinstance(cell, Estimate) else plain(cell) for cell in row)
            for row in frame.itertuples(index=False, name=None)
        )
        return cls(title, tuple(map(str, frame.columns)), rows)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(list(self.rows), columns=list(self.columns))


@dataclass(frozen=True)
class Branch:
    """A node of a tree to draw: the `condition` that leads to it, its mean score and its rows."""

    condition: str
    score: float
    rows: int
    children: tuple["Branch", ...] = ()
