"""A labelled table as integer codes, in an order that depends on its contents alone."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from redtab.core.arrays import Floats, Ints, Mask
from redtab.core.errors import InputError
from redtab.core.trigger import Between, Trigger

Codes = NDArray[np.int32]
Hashes = NDArray[np.uint64]
# For each of some columns, the lowest and the highest code that a row may hold.
Rule = dict[int, tuple[int, int]]

_SAMPLE_PER_CLASS = 15_000
_REMEMBERED_CELLS = 30_000_000


class Coded:
    """A table's distinct rows. A code is a position in `values`; a missing value comes last.

    Copies of a row count once, since they are no further evidence. Rows are sorted by a hash of
    their contents, so the first rows of any group are a random sample of it.
    """

    def __init__(
        self, codes: Codes, positive: Mask, names: list[Any], values: list[pd.Index]
    ) -> None:
        self.codes, self.positive = np.asfortranarray(codes), positive
        self.names, self.values, self.width = names, values, len(names)
        self.ordered = np.array([seen.dtype.kind in "iuf" for seen in values], dtype=bool)
        # Each column's code for a missing value, and where its codes begin when laid end to end.
        self.gap = np.array([len(seen) for seen in values], dtype=np.int64)
        self.start = np.append(0, np.cumsum(self.gap + 1))
        # The number of rows before each place: per class (negative first), and in all.
        counts = [
            np.bincount(cells + size * positive, minlength=2 * size).reshape(2, size)
            for cells, size in zip(self.codes.T, self.gap + 1, strict=True)
        ]
        self.below = np.hstack([[[0], [0]], *counts]).cumsum(axis=1)
        self.running, self.sizes = self.below.sum(axis=0), np.bincount(positive, minlength=2)
        # The rows from which models learn: all of a small class, and part of a large one.
        classes = (np.flatnonzero(positive == label) for label in (False, True))
        self.sample = np.sort(np.concatenate([rows[:_SAMPLE_PER_CLASS] for rows in classes]))
        # Each column's rows in order of code. NumPy sorts 16-bit integers in linear time.
        small = (c.astype(np.min_scalar_type(c.max(initial=0))) for c in self.codes.T)
        self._by_code = [np.argsort(cells, kind="stable").astype(np.int32) for cells in small]
        # A hash of each row's cells, from which a column's `cell_hashes` can be subtracted.
        self.hashes = sum(map(self.cell_hashes, range(self.width)), np.zeros(len(self), np.uint64))
        self._matches: dict[object, Ints] = {}

    @classmethod
    def of(cls, features: pd.DataFrame, positive: Mask) -> tuple[Self, Ints]:
        """The coded table, and for each row of `features` its position there."""
        coded = [(name, *_code(cells)) for name, cells in features.items()]
        coded = [column for column in coded if _says_something(*column[1:])]
        codes = np.array([column[1] for column in coded], np.int32).reshape(-1, len(features)).T
        order, row_hashes = _canonical_order(codes, positive)
        _, first, positions = np.unique(row_hashes, return_index=True, return_inverse=True)
        names, values = [coded[j][0] for j in order], [coded[j][2] for j in order]
        return cls(codes[first][:, order], positive[first], names, values), positions

    def __len__(self) -> int:
        return len(self.codes)

    def only(self, rows: Mask) -> "Coded":
        """The table of some rows, with the same codes."""
        return Coded(self.codes[rows], self.positive[rows], self.names, self.values)

    def matching(self, rule: Rule) -> Ints:
        """The positions of the rows that satisfy `rule`. They are shared, so do not alter them."""
        key, known = frozenset(rule.items()), self._matches
        if key not in known:
            if len(known) * len(self) > _REMEMBERED_CELLS:
                known.clear()
            known[key] = self._match(rule)
        return known[key]

    def _match(self, rule: Rule) -> Ints:
        if not rule:
            return np.arange(len(self))
        held = {column: self.holding(column, *ends) for column, ends in rule.items()}
        rarest, *others = sorted(rule, key=lambda column: len(held[column]))
        rows, (low, high) = held[rarest], rule[rarest]
        if len(rows) > len(self) / 20:
            rows = np.flatnonzero(within(self.codes[:, rarest], low, high))
        elif low < high:
            rows = np.sort(rows)
        for column in others:
            rows = rows[within(self.codes[:, column][rows], *rule[column])]
        return rows.astype(np.int64, copy=False)

    def holding(self, column: int, low: int, high: int) -> NDArray[Any]:
        """The rows with a code within `low` to `high`, in order of code. It takes no time."""
        first, skipped = self.start[column], column * len(self)
        begin, end = self.running[first + low] - skipped, self.running[first + high + 1] - skipped
        return self._by_code[column][begin:end]

    def trigger(self, rule: Rule) -> Trigger:
        """`rule` in the table's own names and values."""
        cells = {}
        for column, (low, high) in rule.items():
            ends = self.values[column][low : high + 1].tolist() or [None]
            cells[self.names[column]] = ends[0] if low == high else Between(ends[0], ends[-1])
        return Trigger(cells)

    def amounts(self, column: int) -> Floats:
        """The values of an ordered column, small enough to be squared."""
        return self.values[column].to_numpy(dtype=np.float64).clip(-1e100, 1e100)

    def count(self, column: Any, low: Any, high: Any) -> Ints:
        """Per class, how many rows lie within `low` to `high`. The arguments broadcast."""
        start = self.start[column]
        return np.asarray(self.below[:, start + high + 1] - self.below[:, start + low])

    def quantile(self, column: Any, codes: Any) -> Floats:
        """The share of rows below each code, with half of those at it."""
        places = self.start[column] + codes
        middle = (self.running[places] + self.running[places + 1]) / 2
        return np.asarray(middle / len(self) - column)

    def widened(self, column: int, low: int, high: int, share: float) -> tuple[int, int]:
        """A range of amounts, extended by the next value and by `share` of the rows each way."""
        start, last = self.start[column], self.gap[column] - 1
        below, rows = self.running[start : start + last + 2], share * len(self)
        first, end = np.searchsorted(below, [below[low] - rows, below[high + 1] + rows], "right")
        return int(max(min(first, low - 1), 0)), int(min(max(end - 2, high + 1), last))

    def cell_hashes(self, column: int) -> Hashes:
        return mixed(np.arange(self.start[column], self.start[column + 1]))[self.codes[:, column]]


def within(cells: Codes, low: Any, high: Any) -> Mask:
    return np.asarray((cells >= low) & (cells <= high))


def without(rule: Rule, column: int) -> Rule:
    """`rule` less its condition on `column`."""
    return {other: ends for other, ends in rule.items() if other != column}


def has_range(rule: Rule) -> bool:
    return any(low < high for low, high in rule.values())


def tally(keys: NDArray[Any]) -> Ints:
    """How many rows share each row's key."""
    groups = pd.factorize(keys)[0]
    return np.bincount(groups)[groups]


def _code(cells: pd.Series) -> tuple[Codes, pd.Index]:
    levels = isinstance(cells.dtype, pd.CategoricalDtype)
    try:
        codes, seen = pd.factorize(cells.astype(object) if levels else cells)
    except TypeError:
        raise InputError(f"Column {cells.name!r} must hold only numbers or text.") from None
    seen = seen if levels else seen.infer_objects()
    order = (seen.map(repr) if seen.dtype == object else seen).argsort()
    ranks = np.append(np.argsort(order), len(seen)).astype(np.int32)
    return ranks[codes], seen[order]


def _says_something(codes: Codes, seen: pd.Index) -> bool:
    """False for a constant column, and for one that only numbers or names the rows."""
    if len(seen) < len(codes):
        return bool(codes.min() < codes.max())
    if seen.dtype.kind in "iu":
        return int(seen[-1]) - int(seen[0]) > 2 * len(codes)
    return seen.dtype.kind == "f"


def mixed(numbers: NDArray[Any]) -> Hashes:
    """A hash of each number."""
    return pd.util.hash_array(numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15))


def _canonical_order(codes: Codes, positive: Mask) -> tuple[Ints, Hashes]:
    """An order of the columns, and a hash of each row, that ignore the order given.

    A column is known by its cells together with the rows that hold them, and a row by its cells
    together with their columns. Two rounds tell apart columns with the same distribution.
    """
    keys, rows = np.zeros(codes.shape[1], dtype=np.uint64), mixed(positive)
    for _ in range(2):
        previous, rows = rows, mixed(positive)
        for column, cells in enumerate(codes.T):
            keys[column] = mixed(previous + cells.astype(np.uint64)).sum()
            rows += mixed(cells.astype(np.uint64) + keys[column])
    order, rows = np.argsort(keys, kind="stable"), mixed(positive)
    for column in order:
        rows = mixed(rows + codes[:, column].astype(np.uint64))
    return order, rows
