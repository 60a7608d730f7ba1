"""A copy as an ordinary pipeline, which the exact search can read like any other model."""

from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from redtab.attacks.extraction.records import Records
from redtab.attacks.extraction.surrogate import SurrogateTree, design_columns
from redtab.core.arrays import LARGEST_SINGLE, Floats, Singles
from redtab.models.encoding import Encoder, encoder


class Encoding:
    """The victims' encoder (`step`), applied to rows in the schema's encoded form."""

    def __init__(self, records: Records, sample: Floats) -> None:
        schema = records.schema
        self.step = encoder(schema, raw_numbers=True).fit(records.frame(sample))
        self._numbers = [schema.positions[name] for name in self.step.numbers]
        self._places = {
            schema.positions[name]: self.step.places(category, [*schema[name].levels, None])
            for category, name in enumerate(self.step.categories)
        }

    def __call__(self, matrix: Floats) -> Singles:
        places = [
            own[np.nan_to_num(matrix[:, position], nan=-1).astype(np.int64)]
            for position, own in self._places.items()
        ]
        return self.step.assemble(matrix[:, self._numbers], places, np.float32)


def tree_encoder(surrogate: SurrogateTree, rows: pd.DataFrame) -> Encoder:
    """The step in front of `tree_classifier`, for a tree that was fitted on `rows`."""
    numbers, levels, inputs = [], defaultdict(list), design_columns(surrogate.schema)
    for name, level in (inputs[at] for at in _used(surrogate)):
        if level is None:
            numbers.append(name)
        else:
            levels[name].append(surrogate.schema[name].levels[level])
    encode = Encoder(numbers, list(levels), infinity=LARGEST_SINGLE).fit(rows)
    encode.levels_ = [(own, list(range(len(own)))) for own in levels.values()]
    return encode


def tree_classifier(surrogate: SurrogateTree) -> DecisionTreeClassifier:
    """A classifier with the same splits and scores as a regression tree."""
    state, used = surrogate.tree.tree_.__getstate__(), _used(surrogate)
    nodes, scores = state["nodes"].copy(), state["values"]
    inner = nodes["left_child"] >= 0
    nodes["feature"][inner] = [used.index(at) for at in nodes["feature"][inner]]
    learner = DecisionTreeClassifier().fit(np.zeros((2, len(used))), [0, 1])
    shares = np.concatenate([1 - scores, scores], axis=2)
    # As in unpickling, the state must go into a new tree: one that has nodes is not resized.
    new_tree, arguments = learner.tree_.__reduce__()[:2]
    learner.tree_ = new_tree(*arguments)
    learner.tree_.__setstate__(state | {"nodes": nodes, "values": shares})
    return learner


def _used(surrogate: SurrogateTree) -> list[int]:
    """The inputs that the tree splits on, numbers first. A model needs at least one."""
    inputs, splits = design_columns(surrogate.schema), surrogate.tree.tree_.feature
    return sorted({0, *splits[splits >= 0]}, key=lambda at: (inputs[at][1] is not None, at))
