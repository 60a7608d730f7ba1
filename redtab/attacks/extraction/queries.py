"""Valid queries for model extraction, from the schema alone, from guesses or from real rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from redtab.attacks.evasion.decoding import integer_limits
from redtab.core.arguments import Count, checked
from redtab.core.arrays import Floats, Ints, Mask, canonical
from redtab.core.column import Column
from redtab.core.errors import InputError, NotApplicable, require_known
from redtab.core.expressions import Expression
from redtab.core.schema import Schema, any_violation

MAX_POOL = 20_000
_OPEN_RANGE = 1e6
_REPAIRS = 40


@checked
def simulate_queries(
    guesses: Mapping[str, Any], *, rows: Count = 10_000, seed: int = 0
) -> pd.DataFrame:
    """Rows drawn from an outsider's guesses: a frozen `scipy.stats` distribution per column.

    Columns are drawn in the order given, from NumPy's legacy generator as the credit lesson does.
    The rows need not be valid records; `nearest_valid` rounds them.
    """
    for name, guess in guesses.items():
        if not hasattr(guess, "rvs"):
            raise InputError(f"The guess for {name!r} must be a distribution, with `rvs`.")
    generator = np.random.RandomState(seed)
    return pd.DataFrame(
        {name: guess.rvs(size=rows, random_state=generator) for name, guess in guesses.items()}
    )


@checked
def nearest_valid(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """`rows` with each number rounded and clipped into its column, and derived columns redone."""
    matrix = schema.encode(rows)
    snapped = [column.snap(values) for column, values in zip(schema, matrix.T, strict=True)]
    return schema.edit(rows, schema.derive(np.column_stack(snapped)))


class QuerySampler:
    """A supply of valid records, in the schema's encoded form. Of `like`, only the dtypes are read.

    `splits` may hold, for some columns, amounts at which the model's answer was seen to move.
    """

    def __init__(
        self,
        schema: Schema,
        like: pd.DataFrame,
        rng: np.random.Generator,
        pool: pd.DataFrame | None = None,
        guesses: Mapping[str, Any] | None = None,
    ) -> None:
        self.schema, self.like, self.rng = schema, like.iloc[:1], rng
        self.guesses = dict(guesses or {})
        require_known("column", self.guesses, schema.names)
        self.splits: dict[str, Floats] = {}
        self.pool = np.empty((0, len(schema.columns)))
        if pool is not None:
            if guesses:
                raise InputError("Give a pool of real rows or guessed distributions, not both.")
            pool = pool.iloc[rng.permutation(len(pool))[:MAX_POOL]]
            self.pool = schema.encode(pool[schema.valid(pool)])
            if not len(self.pool):
                raise InputError("The pool holds no valid record.")

    @property
    def has_pool(self) -> bool:
        """Whether there are enough real rows to stand in for real traffic."""
        return len(self.pool) >= 20

    def frame(self, matrix: Floats) -> pd.DataFrame:
        return self.schema.decode(matrix, self.like)

    def draw(self, count: int) -> Floats:
        """Up to `count` new records: blends of real rows if there are any, or else invented."""
        return self.blend(self.pool, count) if self.has_pool else self.invent(count)

    def invent(self, count: int) -> Floats:
        """Up to `count` records from the schema and the guesses, then any real rows."""
        # Real rows range from all at rest (an idle account) to busy in every column.
        idle = self.rng.beta(0.6, 2.4, count)
        matrix = np.column_stack([self._cells(column, idle) for column in self.schema])
        for group in self.schema.one_hot:
            chosen = self.rng.integers(len(group), size=count)
            for place, name in enumerate(group):
                flags = pd.Series((chosen == place).astype(np.int64))
                matrix[:, self.schema.positions[name]] = self.schema[name].encode(flags)
        matrix = np.vstack([self._valid(self._repair(matrix)), self.pool[:count]])
        if not len(matrix):
            raise NotApplicable("No invented record obeys the schema's rules. Give a pool of rows.")
        return matrix

    def blend(self, parents: Floats, count: int) -> Floats:
        """Up to `count` copies of `parents`, each with some of its cells from a second one."""
        first, second = parents[self.rng.integers(len(parents), size=(2, count))]
        swap = self.rng.random(first.shape) < 0.3
        for group in self.schema.one_hot:
            places = [self.schema.positions[name] for name in group]
            swap[:, places] = swap[:, places[:1]]
        return self._valid(self.schema.derive(np.where(swap, second, first)))

    def _cells(self, column: Column, idle: Floats) -> Floats:
        count, rng = len(idle), self.rng
        if column.name in self.guesses:
            guess, seed = {column.name: self.guesses[column.name]}, int(rng.integers(2**32))
            values = column.encode(simulate_queries(guess, rows=count, seed=seed)[column.name])
            bad = np.isnan(values) & (not column.gaps) | (values < 0) & (not column.numeric)
            if bad.any():
                raise InputError(f"The guess for {column.name!r} draws a gap or an unknown level.")
            return column.snap(values)
        if column.numeric:
            values = self._amounts(column, idle)
        elif column.levels:
            values = rng.integers(len(column.levels), size=count).astype(np.float64)
        else:
            values = np.full(count, np.nan)
        if column.blanks:
            values = np.where(rng.random(count) < 0.15, rng.choice(column.blanks, count), values)
        return values

    def _amounts(self, column: Column, idle: Floats) -> Floats:
        """Mostly spread on a log scale, as amounts and counts are, with some at either end."""
        low = column.low if np.isfinite(column.low) else min(column.high, 0) - _OPEN_RANGE
        high = column.high if np.isfinite(column.high) else max(low, 0) + _OPEN_RANGE
        floor, ceiling = integer_limits(self.like[column.name].dtype)
        low, high = max(low, floor), min(high, ceiling)
        size = max(abs(low), abs(high)) or 1.0
        unit = size / 1e4 if column.decimals is None else 10.0**-column.decimals
        # Few steps are rounded coarsely, and a wide range hides more orders of magnitude.
        unit = max(unit, min(size / 1e4, 100 * unit))
        way, place = self.rng.random((2, len(idle)))
        start, end = np.arcsinh(low / unit), np.arcsinh(high / unit)
        values = unit * np.sinh(start + place * (end - start))
        values = np.where(way < 0.2, low + place * (high - low), values)
        values = np.where(way < 0.03, high, values)
        values = np.where(self.rng.random(len(idle)) < idle, 0.0, values)
        if (splits := self.splits.get(column.name)) is not None:
            # A model splits a column where its training rows lie, so this finds real traffic.
            near = np.arcsinh(self.rng.choice(splits, len(idle)) / unit)
            near = unit * np.sinh(near + self.rng.normal(0, (end - start) / 10, len(idle)))
            values = np.where(self.rng.random(len(idle)) < 0.6, near, values)
        return column.snap(np.clip(values, low, high))

    def _repair(self, matrix: Floats) -> Floats:
        """Redraw one cell of each broken rule, or copy another of its cells, until it holds."""
        schema = self.schema
        matrix = schema.derive(matrix)
        for _ in range(_REPAIRS if schema.rules else 0):
            for rule, (_, breaks, _) in zip(schema.rules, schema.constraints, strict=False):
                if len(broken := np.flatnonzero(breaks(matrix))):
                    self._redraw(matrix, broken, self._inputs(rule))
                    matrix = schema.derive(matrix)
        return matrix

    def _redraw(self, matrix: Floats, rows: Ints, places: list[int]) -> None:
        place, other = self.rng.choice(places, 2)
        column = self.schema.columns[place]
        values = self._cells(column, np.full(len(rows), 0.2))
        if column.numeric and self.schema.columns[other].numeric:
            copied = column.snap(matrix[rows, other])
            values = np.where(self.rng.random(len(rows)) < 0.2, copied, values)
        matrix[rows, place] = values

    def _inputs(self, expression: Expression) -> list[int]:
        derived, positions = self.schema.derived, self.schema.positions
        return [
            place
            for name in expression.columns
            for place in (self._inputs(derived[name]) if name in derived else [positions[name]])
        ]

    def _valid(self, matrix: Floats) -> Floats:
        """The rows that obey the rules. Only derived cells can be invalid by themselves."""
        faults = self.schema.joint_violations(matrix)
        for name in self.schema.derived:
            cells = pd.Series(matrix[:, self.schema.positions[name]])
            faults |= self.schema[name].violations(cells)
        return matrix[~any_violation(faults, len(matrix))]


def row_keys(matrix: Floats) -> Ints:
    """A 64-bit hash of each encoded row. Rows that agree in single precision share a key."""
    with np.errstate(over="ignore"):
        cells = canonical(matrix).astype(np.float32)
    keys = np.zeros(len(cells), dtype=np.uint64)
    for column in cells.view(np.uint32).T:
        keys = pd.util.hash_array(keys ^ column.astype(np.uint64), categorize=False)
    return keys.view(np.int64)


def unseen(matrix: Floats, seen: Floats) -> Mask:
    """Which rows are neither among `seen` nor a repeat of an earlier row."""
    keys = row_keys(matrix)
    return ~pd.Index(keys).duplicated() & ~np.isin(keys, row_keys(seen))
