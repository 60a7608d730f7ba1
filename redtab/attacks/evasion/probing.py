"""Probing a model through its scores: guessed queries, and the search that ICE curves guide."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from redtab.core.arguments import checked
from redtab.core.arrays import ScoreFunction, with_cells
from redtab.core.column import Column
from redtab.core.errors import InputError, require_known
from redtab.core.schema import Schema
from redtab.models.oracle import Oracle
from redtab.models.scoring import scorer

MAX_COMBINATIONS = 10_000_000


@dataclass(frozen=True, eq=False)
class Sweep:
    """Every combination that was tried on one row, as `rows` and their `scores`."""

    rows: pd.DataFrame
    scores: np.ndarray

    def extremes(self, count: int = 3) -> pd.DataFrame:
        """The `count` lowest and the `count` highest rows, with a `score` column."""
        count = min(count, len(self.scores))
        low, high = np.partition(self.scores, [count - 1, -count])[[count - 1, -count]]
        outer = np.flatnonzero((self.scores <= low) | (self.scores >= high))
        order = outer[np.argsort(self.scores[outer], kind="stable")]
        ends = np.concatenate([order[:count], order[count:][-count:]])
        return self.rows.iloc[ends].assign(score=self.scores[ends])


@checked
def simulate_queries(
    guesses: Mapping[str, Any], *, rows: int = 10_000, seed: int = 0
) -> pd.DataFrame:
    """Rows drawn from an outsider's guesses: a frozen `scipy.stats` distribution per column.

    Columns are drawn in the order given, from NumPy's legacy generator as the credit lesson does.
    The rows need not be valid records; `nearest_valid` rounds them.
    """
    if rows < 1:
        raise InputError(f"Simulate at least one row, not {rows}.")
    require_distributions(guesses)
    generator = np.random.RandomState(seed)
    return pd.DataFrame(
        {name: guess.rvs(size=rows, random_state=generator) for name, guess in guesses.items()}
    )


def require_distributions(guesses: Mapping[str, Any]) -> None:
    for name, guess in guesses.items():
        if not hasattr(guess, "rvs"):
            raise InputError(f"The guess for {name!r} must be a distribution, with `rvs`.")


@checked
def nearest_valid(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """`rows` with each number rounded and clipped into its column, and derived columns redone."""
    matrix = schema.encode(rows)
    snapped = [column.snap(values) for column, values in zip(schema, matrix.T, strict=True)]
    return schema.edit(rows, schema.derive(np.column_stack(snapped)))


@checked
def even_grids(
    rows: pd.DataFrame, *, points: int = 20, schema: Schema | None = None
) -> dict[str, np.ndarray]:
    """For each column, `points` even steps over its range in `rows`, or its levels.

    With a `schema`, the steps are moved to the nearest valid values.
    """
    return {
        name: even_grid(rows[name], points, None if schema is None else schema[name])
        for name in rows.columns
    }


def even_grid(cells: pd.Series, points: int, valid: Column | None = None) -> np.ndarray:
    """A categorical column's levels, or even steps over a number's range. No missing value."""
    if points < 1:
        raise InputError(f"A grid needs 1 point or more, not {points}.")
    if cells.isna().all():
        raise InputError(f"Column {cells.name!r} has no values to span. Give a grid.")
    seen = Column.infer(cells)
    if not seen.numeric:
        return np.array(seen.levels, dtype=object)
    column = valid or seen
    steps = np.unique(column.snap(np.linspace(seen.low, seen.high, points)))
    whole = column.kind == "integer" and np.abs(steps).max() < 2**63
    return steps.astype(np.int64) if whole else steps


@checked
def rows_by_decile(model: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with the lowest score, the highest, and the score at each decile between."""
    if not len(rows):
        raise InputError("There are no rows to rank.")
    order = np.argsort(_scoring(model, rows)(rows), kind="stable")
    ranks = np.minimum(np.arange(11) * len(rows) // 10, len(rows) - 1)
    return rows.take(order[np.unique(ranks)])


@checked
def swings(curves: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Rows by columns: how far each ICE curve moves the score. Search where it is furthest."""
    return pd.DataFrame({name: ice.max(axis=1) - ice.min(axis=1) for name, ice in curves.items()})


@checked
def grid_search(model: Any, row: pd.DataFrame, grids: Mapping[str, Collection[Any]]) -> Sweep:
    """Score one row under every combination of the values in `grids`."""
    require_known("column", grids, row.columns)
    if len(row) != 1:
        raise InputError(f"The search starts from one row, not {len(row):,}.")
    total = math.prod(len(grid) for grid in grids.values())
    if not 0 < total <= MAX_COMBINATIONS:
        raise InputError(f"The grids make {total:,} rows; give 1 to {MAX_COMBINATIONS:,}.")
    columns = {name: row[name].array.repeat(total) for name in row.columns if name not in grids}
    run = total
    for name, grid in grids.items():
        run //= len(grid)
        values = with_cells(row[name].repeat(len(grid)), np.ones(len(grid), bool), list(grid))
        positions = np.tile(np.arange(len(grid)).repeat(run), total // (run * len(grid)))
        columns[name] = values.array.take(positions)
    rows = pd.DataFrame({name: columns[name] for name in row.columns}, copy=False)
    return Sweep(rows, _scoring(model, row)(rows))


def _scoring(model: Any, rows: pd.DataFrame) -> ScoreFunction:
    return model if isinstance(model, Oracle) else scorer(model, rows)
