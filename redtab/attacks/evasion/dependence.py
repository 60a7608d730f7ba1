"""How a model's score moves with one column."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from redtab.attacks.evasion.probing import even_grid
from redtab.attacks.evasion.space import batches
from redtab.core.arguments import checked
from redtab.core.arrays import Floats, Ints, ScoreFunction, with_cells
from redtab.core.errors import NotApplicable, require_known
from redtab.models.oracle import Oracle
from redtab.models.scoring import Scorer, scorer
from redtab.models.white_box import open_model
from redtab.solver.curves import leaf_sums
from redtab.solver.ensemble import Ensemble

_CELLS_PER_CALL = 4_000_000
_WORTH_READING_THE_TREES = 20_000
_CHECKED_SCORES = 200


@checked
def ice(
    model: Any,
    rows: pd.DataFrame,
    column: str,
    grid: Iterable[Any] | None = None,
    *,
    points: int = 20,
) -> pd.DataFrame:
    """Each row's score with `column` set to each value of `grid` (Goldstein et al., 2015).

    Without a grid, a categorical column takes its levels, and a number up to `points` even steps
    over its range in `rows`, at its own precision. An `Oracle` is charged for every score. Large
    jobs on a tree model are computed from its trees, and spot-checked against its own scores.
    """
    require_known("column", [column], rows.columns)
    values = even_grid(rows[column], points).tolist() if grid is None else list(grid)
    template = rows[column].iloc[np.zeros(len(values) if len(rows) else 0, dtype=int)]
    written = np.array(values[: len(template)], dtype=object)
    cells = with_cells(template, np.ones(len(template), dtype=bool), written)
    scores = None
    if not isinstance(model, Oracle):
        model = scorer(model, rows)
        if len(rows) * len(values) >= _WORTH_READING_THE_TREES:
            with suppress(NotApplicable):
                scores = _walk_the_trees(model, rows, cells)
    if scores is None:
        pairs = np.arange(len(rows) * len(values))
        scores = _ask_the_model(model, rows, cells, pairs).reshape(len(rows), len(values))
        if isinstance(model, Scorer) and scores.size:
            model.confirm(_probes(rows, cells, pairs[: len(values)]), scores[0])
    return pd.DataFrame(scores, index=rows.index, columns=pd.Index(values, name=column))


@checked
def partial_dependence(
    model: Any,
    rows: pd.DataFrame,
    column: str,
    grid: Iterable[Any] | None = None,
    *,
    points: int = 20,
) -> pd.Series:
    """The mean of the `ice` curves at each value of the grid (Friedman, 2001)."""
    return ice(model, rows, column, grid, points=points).mean().rename("score")


def _probes(rows: pd.DataFrame, cells: pd.Series, pairs: Ints) -> pd.DataFrame:
    """One record for each of `pairs`, which count through the grid for row after row."""
    row, point = np.divmod(pairs, len(cells))
    probes = rows.iloc[row].reset_index(drop=True)
    probes[cells.name] = cells.iloc[point].reset_index(drop=True)
    return probes


def _ask_the_model(
    score: ScoreFunction, rows: pd.DataFrame, cells: pd.Series, pairs: Ints
) -> Floats:
    parts = batches(len(pairs), rows.shape[1], _CELLS_PER_CALL)
    return np.concatenate([np.empty(0), *(score(_probes(rows, cells, pairs[p])) for p in parts)])


def _walk_the_trees(model: Scorer, rows: pd.DataFrame, cells: pd.Series) -> Floats | None:
    """The curves from the model's array form, or None if that cannot be relied on."""
    box = open_model(model, rows)
    trees = box.learner
    if not isinstance(trees, Ensemble) or not all(source.certain for source in box.sources):
        return None
    varying = np.array([model.columns[source.column] == cells.name for source in box.sources])
    sums = np.empty((len(rows), len(cells)))
    for points in batches(len(cells), trees.width, _CELLS_PER_CALL):
        grid = trees.mark_gaps(box.encode(_probes(rows, cells, np.arange(len(cells))[points])))
        for some in batches(len(rows), trees.width, _CELLS_PER_CALL):
            part = rows.iloc[some]
            if cells.dtype != part[cells.name].dtype:
                # The column's dtype can change how the model's steps round the other columns.
                part = _probes(part, cells, np.arange(len(part)) * len(cells))
            sums[some, points] = leaf_sums(trees, trees.mark_gaps(box.encode(part)), varying, grid)
    scores = 1 - trees.scores(sums) if box.reversed else trees.scores(sums)
    checked = np.random.default_rng(0).integers(scores.size, size=_CHECKED_SCORES)
    error = np.abs(_ask_the_model(model, rows, cells, checked) - scores.flat[checked]).max()
    return scores if error <= trees.rounding + 4 * trees.epsilon + trees.quantum else None
