"""The credit lesson's extraction: one small tree fitted to a model's answers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold, cross_val_score
from sklearn.tree import DecisionTreeRegressor

from redtab.core.arguments import checked
from redtab.core.arrays import Floats, as_singles, in_order_of
from redtab.core.errors import InputError
from redtab.core.exhibits import Branch
from redtab.core.schema import Schema

_BOUND = re.compile(r"( <= | > )-?[\d.]+$")


@dataclass(frozen=True, eq=False)
class SurrogateTree:
    """A regression tree that imitates a model. `r2` is cross-validated on the queries alone."""

    tree: Any
    schema: Schema
    r2: float

    def __call__(self, rows: pd.DataFrame) -> Floats:
        """The copy's scores for `rows`."""
        return np.asarray(self.tree.predict(_design(self.schema, rows)), dtype=np.float64)

    @property
    def root(self) -> Branch:
        """The tree as plain data, which a page can draw."""
        return self._branch(0, "")

    def rules(self) -> pd.DataFrame:
        """One readable rule per leaf, with its score and queries, lowest score first."""
        leaves = pd.DataFrame(_leaves(self.root, ()), columns=["rule", "score", "queries"])
        return leaves.sort_values("score", ignore_index=True)

    def _branch(self, node: int, condition: str) -> Branch:
        tree = self.tree.tree_
        children: tuple[Branch, ...] = ()
        if tree.children_left[node] >= 0:
            name, level = design_columns(self.schema)[tree.feature[node]]
            cut = np.format_float_positional(tree.threshold[node], 6, fractional=False, trim="-")
            sides = [f"{name} <= {cut}", f"{name} > {cut}"]
            if level is not None:
                value = self.schema[name].levels[level]
                sides = [f"{name} != {value}", f"{name} = {value}"]
            elif self.schema[name].gaps:
                sides[1 - tree.missing_go_to_left[node]] += " (or empty)"
            nodes = (tree.children_left[node], tree.children_right[node])
            children = tuple(map(self._branch, nodes, sides))
        return Branch(
            condition, float(tree.value[node, 0, 0]), int(tree.n_node_samples[node]), children
        )


@checked
def surrogate_tree(
    queries: pd.DataFrame, scores: ArrayLike, *, depth: int = 4, folds: int = 3, seed: int = 0
) -> SurrogateTree:
    """Fit a tree of `depth` to the `scores` that a model gave `queries`."""
    answers = np.asarray(in_order_of(queries.index, scores), dtype=np.float64)
    if answers.shape != (len(queries),) or not 2 <= folds <= len(queries) // 2 or depth < 1:
        raise InputError("Give one score per query, two queries per fold, and a depth from 1.")
    schema = Schema.infer(queries)
    design = _design(schema, queries)
    tree = DecisionTreeRegressor(max_depth=depth, random_state=seed)
    r2 = cross_val_score(tree, design, answers, cv=KFold(folds, shuffle=True, random_state=seed))
    return SurrogateTree(tree.fit(design, answers), schema, float(r2.mean()))


def design_columns(schema: Schema) -> list[tuple[str, int | None]]:
    """What each of the tree's inputs is: a column's name, and a level's position or None."""
    return [
        (column.name, level)
        for column in schema
        for level in ([None] if column.numeric else range(len(column.levels)))
    ]


def _design(schema: Schema, rows: pd.DataFrame) -> np.ndarray:
    encoded = dict(zip(schema.names, schema.encode(rows).T, strict=True))
    parts = [
        encoded[name] if level is None else encoded[name] == level
        for name, level in design_columns(schema)
    ]
    return as_singles(parts).T


def _leaves(branch: Branch, path: tuple[str, ...]) -> Iterator[tuple[str, float, int]]:
    if not branch.children:
        # A later bound on the same side of a column makes an earlier one redundant.
        tightest = {_BOUND.sub(r"\1", condition): condition for condition in path}
        yield " and ".join(tightest.values()) or "always", branch.score, branch.rows
    for child in branch.children:
        yield from _leaves(child, (*path, child.condition))
