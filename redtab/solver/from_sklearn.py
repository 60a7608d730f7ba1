"""Reading scikit-learn's trees, forests and boosted trees."""

from typing import Any

import numpy as np
from scipy.special import logit

from redtab.core.errors import NotApplicable
from redtab.solver.ensemble import Ensemble, Tree, float32_boundary, pack, parsing


def read_forest(model: Any, positive_index: int) -> Ensemble:
    """A forest or a single tree: the mean share of one class in the leaves."""
    if model.n_outputs_ != 1:
        raise NotApplicable("The model predicts more than one target.")
    trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
    nodes = pack([_classic(tree, tree.value[:, 0, positive_index]) for tree in trees])
    return Ensemble(nodes, model.n_features_in_, divisor=len(trees), logistic=False)


def read_gradient_boosting(model: Any) -> Ensemble:
    _require_two_classes(model)
    if model.init not in (None, "zero"):
        raise NotApplicable("The boosted trees start from another model's predictions.")
    base = 0.0 if model.init == "zero" else float(logit(model.init_.class_prior_[1]))
    rate = model.learning_rate * (2 if model.loss == "exponential" else 1)
    trees = [member.tree_ for member in model.estimators_[:, 0]]
    nodes = pack([_classic(tree, rate * tree.value[:, 0, 0]) for tree in trees])
    return Ensemble(nodes, model.n_features_in_, base)


@parsing()
def read_histogram_boosting(model: Any) -> Ensemble:
    """Its inputs are the model's own preprocessed columns, with the categories in front."""
    _require_two_classes(model)
    trees = []
    for (predictor,) in model._predictors:
        nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets.astype("<u4")
        sets: dict[int, Any] = {}
        for node in np.flatnonzero(nodes["is_categorical"]).tolist():
            bits = bitsets[nodes["bitset_idx"][node]].view(np.uint8)
            sets[node] = np.flatnonzero(np.unpackbits(bits, bitorder="little"))
        names = ("right", "feature_idx", "num_threshold", "missing_go_to_left", "value")
        right, feature, threshold, gap_left, value = (nodes[name] for name in names)
        trees.append(Tree(histogram_left(nodes), right, feature, threshold, gap_left, value, sets))
    return Ensemble(pack(trees), model.n_features_in_, float(model._baseline_prediction.item()))


def histogram_left(nodes: Any) -> Any:
    """The left child of each node of a histogram booster's tree, or -1 for a leaf."""
    return np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))


def _require_two_classes(model: Any) -> None:
    if len(model.classes_) != 2:
        raise NotApplicable("With over two classes, a boosted score is not one sum of trees.")


def _classic(tree: Any, value: Any) -> Tree:
    left, right = tree.children_left, tree.children_right
    threshold = float32_boundary(tree.threshold)
    return Tree(left, right, tree.feature, threshold, tree.missing_go_to_left, value)
