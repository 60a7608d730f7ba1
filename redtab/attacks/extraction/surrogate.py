"""The credit lesson's extraction: one small tree fitted to a model's answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from redtab.core.arguments import checked
from redtab.core.arrays import LARGEST_SINGLE, Floats, Singles, as_singles, in_order_of
from redtab.core.errors import InputError
from redtab.core.exhibits import Branch
from redtab.core.schema import Schema
from redtab.models.encoding import Encoder


@dataclass(frozen=True, eq=False)
class SurrogateTree:
    """A regression tree that imitates a model. `r2` is cross-validated on the queries alone."""

    tree: Any
    schema: Schema
    r2: float
    encode: Encoder

    def __call__(self, rows: pd.DataFrame) -> Floats:
        """The copy's scores for `rows`."""
        design = design_matrix(self.encode, self.schema, self.schema.encode(rows))
        return np.asarray(self.tree.predict(as_singles(design)), dtype=np.float64)

    @property
    def root(self) -> Branch:
        """The tree as plain data, which a page can draw."""
        return self._branch(0, "")

    def rules(self) -> pd.DataFrame:
        """One readable rule per leaf, with its score and queries, lowest score first."""
        leaves = pd.DataFrame(self._leaves(0, {}), columns=["rule", "score", "queries"])
        return leaves.sort_values("score", ignore_index=True)

    def classifier(self) -> DecisionTreeClassifier:
        """A classifier with the same splits and scores, which a white-box attack can read."""
        state = self.tree.tree_.__getstate__()
        learner = DecisionTreeClassifier().fit(np.zeros((2, self.tree.n_features_in_)), [0, 1])
        # As in unpickling, the state must go into a new tree: one that has nodes is not resized.
        new_tree, arguments = learner.tree_.__reduce__()[:2]
        learner.tree_, scores = new_tree(*arguments), state["values"]
        learner.tree_.__setstate__(state | {"values": np.dstack([1 - scores, scores])})
        return learner

    def _branch(self, node: int, condition: str) -> Branch:
        score, rows = self.tree.tree_.value[node, 0, 0], self.tree.tree_.n_node_samples[node]
        children = (self._branch(child, text) for child, text, _ in self._children(node))
        return Branch(condition, float(score), int(rows), tuple(children))

    def _leaves(self, node: int, path: dict[Any, str]) -> Iterator[tuple[str, float, int]]:
        if self.tree.tree_.children_left[node] < 0:
            leaf = self._branch(node, " and ".join(path.values()) or "always")
            yield leaf.condition, leaf.score, leaf.rows
        for child, text, bound in self._children(node):
            yield from self._leaves(child, path | {bound: text})

    def _children(self, node: int) -> Iterator[tuple[int, str, Any]]:
        """Each child, its condition, and a key that it shares with conditions that it tightens."""
        tree, numbers = self.tree.tree_, self.encode.numbers
        if (feature := tree.feature[node]) < 0:
            return
        for side, child in enumerate((tree.children_left[node], tree.children_right[node])):
            if feature >= len(numbers):
                levels = [(n, v) for n in self.encode.categories for v in self.schema[n].levels]
                name, level = levels[feature - len(numbers)]
                yield child, f"{name} {('!=', '=')[side]} {level}", (feature, side)
                continue
            cut = np.format_float_positional(tree.threshold[node], 6, fractional=False, trim="-")
            missing = self.schema[numbers[feature]].gaps and side != tree.missing_go_to_left[node]
            text = f"{numbers[feature]} {('<=', '>')[side]} {cut}" + " (or empty)" * bool(missing)
            yield child, text, (feature, side, missing)


@checked
def surrogate_tree(
    queries: pd.DataFrame, scores: ArrayLike, *, depth: int = 4, folds: int = 3, seed: int = 0
) -> SurrogateTree:
    """Fit a tree of `depth` to the `scores` that a model gave `queries`."""
    answers = np.asarray(in_order_of(queries.index, scores), dtype=np.float64)
    if answers.shape != (len(queries),) or not 2 <= folds <= len(queries) // 2 or depth < 1:
        raise InputError("Give one score per query, two queries per fold, and a depth from 1.")
    schema = Schema.infer(queries)
    numbers, categories = [c.name for c in schema if c.numeric], [c for c in schema if c.levels]
    encode = Encoder(numbers, [c.name for c in categories], infinity=LARGEST_SINGLE).fit(queries)
    # A rule names one level, so rare levels share no code and a missing value has none.
    encode.levels_ = [(list(c.levels), list(range(len(c.levels)))) for c in categories]
    # Ties between splits depend on the order of the inputs, which is that of the columns.
    order = np.argsort([column for column, _ in encode.redtab_lineage()], kind="stable")
    design = as_singles(design_matrix(encode, schema, schema.encode(queries))[:, order])
    tree = DecisionTreeRegressor(max_depth=depth, random_state=seed)
    r2 = cross_val_score(tree, design, answers, cv=KFold(folds, shuffle=True, random_state=seed))
    features = tree.fit(design, answers).tree_.feature
    features[features >= 0] = order[features[features >= 0]]
    return SurrogateTree(tree, schema, float(r2.mean()), encode)


def design_matrix(encode: Encoder, schema: Schema, matrix: Floats) -> Singles:
    """What `encode` makes of rows in the schema's encoded form, without the cost of a frame."""
    places = []
    for category, name in enumerate(encode.categories):
        # A level of -1 is unknown, and gets no code.
        codes = np.append(encode.places(category, [None, *schema[name].levels]), -1)
        levels = matrix[:, schema.positions[name]]
        places.append(codes[np.where(levels < 0, -1, np.nan_to_num(levels + 1)).astype(np.int64)])
    numbers = matrix[:, [schema.positions[name] for name in encode.numbers]]
    return encode.assemble(numbers, places, np.float32)
