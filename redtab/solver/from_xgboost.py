"""Reading XGBoost's JSON form."""

import json
from typing import Any

import numpy as np
from scipy.special import logit

from redtab.core.errors import NotApplicable
from redtab.solver.ensemble import Ensemble, Tree, float32_boundary, pack, parsing


def read_xgboost(model: Any, sparse: bool = False) -> Ensemble:
    """A Booster or its wrapper as an ensemble.

    The trees after an early stop are left out. In a `sparse` table, a zero is a gap.
    """
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    missing = 0.0 if sparse else missing_value(model)
    return parse_xgboost(json.loads(booster.save_raw("json")), missing)


def missing_value(model: Any) -> float:
    """The number that stands for a gap. Only a wrapper has one, and XGBoost 1 saves it too."""
    wrapped = hasattr(model, "get_booster")
    settings = vars(model) if wrapped else json.loads(model.attr("scikit_learn") or "{}")
    return np.nan if settings.get("missing") is None else float(settings["missing"])


@parsing()
def parse_xgboost(document: Any, missing: float = np.nan) -> Ensemble:
    learner = document["learner"]
    objective, settings = learner["objective"]["name"], learner["learner_model_param"]
    if (
        objective not in ("binary:logistic", "binary:logitraw", "reg:logistic")
        or int(settings["num_target"]) > 1
    ):
        raise NotApplicable(f"XGBoost's objective {objective} does not give one probability.")
    outer = learner["gradient_booster"]
    if outer["name"] == "gblinear":
        raise NotApplicable("XGBoost's linear booster has no trees.")
    forest = outer.get("gbtree", outer)["model"]
    trees = forest["trees"]
    # Where dart keeps its weights depends on the version.
    weights = outer.get("weight_drop") or forest.get("weight_drop") or [1.0] * len(trees)
    if (best := learner["attributes"].get("best_iteration")) is not None:
        trees = trees[: forest["iteration_indptr"][int(best) + 1]]
    width, gaps = int(settings["num_feature"]), {}
    nodes = pack([_tree(tree, weights[number]) for number, tree in enumerate(trees)])
    if not np.isnan(missing):
        stored = np.float32(missing)
        span = (-float(float32_boundary(-stored)), float(float32_boundary(stored)))
        gaps = dict.fromkeys(np.unique(nodes.feature[nodes.feature >= 0]).tolist(), span)
    base = float(np.float32(settings["base_score"].strip("[]")))
    base = base if objective == "binary:logitraw" else float(logit(base))
    return Ensemble(nodes, width, base, epsilon=float(np.finfo(np.float32).eps), missing=gaps)


def _tree(tree: Any, weight: float) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    with np.errstate(over="ignore"):
        conditions = np.array(tree["split_conditions"], dtype=np.float32)
    gap_left = np.array(tree["default_left"], dtype=bool)
    sets = {}
    for node, start, size in zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    ):
        # XGBoost sends the members of a set to the right.
        left[node], right[node], gap_left[node] = right[node], left[node], not gap_left[node]
        sets[node] = tree["categories"][start : start + size]
    threshold = float32_boundary(np.nextafter(conditions, np.float32(-np.inf)))
    value = conditions.astype(np.float64) * weight
    return Tree(left, right, tree["split_indices"], threshold, gap_left, value, sets)
