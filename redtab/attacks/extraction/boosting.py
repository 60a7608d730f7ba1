"""Boosted trees that learn a model's answers."""

import json
from typing import Any

import numpy as np
import xgboost as xgb
from numpy.typing import NDArray
from scipy.special import logit

from redtab.core.arrays import Floats, Singles

_MAX_CUTS = 1_200


def log_odds(scores: Floats, threshold: float) -> tuple[Floats, float]:
    """Scores and the threshold on the scale on which most models add up their evidence.

    A forest or a rounding guard answers in steps, and with exact zeros and ones. Those are moved
    in by half a step, and the threshold to the middle of the step that holds it.
    """
    edges = np.minimum(scores, 1 - scores)
    floor = float(np.clip(edges[edges > 0].min(initial=0.02) / 2, 1e-7, 0.01))
    values = logit(np.clip(scores, floor, 1 - floor))
    flagged = scores >= threshold
    if 2 * len(np.unique(scores)) < len(scores) and 0 < flagged.sum() < len(scores):
        below, above = values[~flagged].max(), values[flagged].min()
        if np.isin(threshold, [scores[flagged].min(), np.nextafter(scores[~flagged].max(), 1)]):
            return values, float(below + above) / 2
    return values, float(logit(np.clip(threshold, 1e-12, 1 - 1e-12)))


def boost(
    design: Singles, targets: Any, trees: int, seed: int, *, decisions: bool = False, **extra: Any
) -> xgb.Booster:
    """Trees whose sum imitates log-odds, or separates `decisions` of 0 and 1."""
    settings = {
        "max_depth": 4,
        "eta": min(0.3, 60 / trees),
        "subsample": 0.6,
        "colsample_bynode": 0.5,
        "reg_lambda": 1 if decisions else 10,
        "min_child_weight": 0,
        "objective": "binary:logistic" if decisions else "reg:squarederror",
        "base_score": 0.5 if decisions else float(targets.mean()),
        "nthread": 1,
        "seed": seed,
    }
    rows = xgb.QuantileDMatrix(design, targets, nthread=1, max_bin=extra.get("max_bin", 256))
    return xgb.train(settings | extra, rows, trees)


def margins(booster: xgb.Booster, design: Singles) -> Floats:
    return np.asarray(booster.inplace_predict(design, predict_type="margin"), dtype=np.float64)


def as_classifier(booster: xgb.Booster, shift: float = 0.0) -> xgb.XGBClassifier:
    """The classifier whose log-odds are the booster's sums plus `shift`."""
    saved = json.loads(booster.save_raw("json"))
    learner = saved["learner"]
    start = float(learner["learner_model_param"]["base_score"].strip("[]"))
    if learner["objective"]["name"] == "binary:logistic":
        start = float(logit(start))
    # The intercept is stored as a probability in single precision, so a leaf holds it better.
    learner["learner_model_param"]["base_score"] = "[5E-1]"
    learner["objective"]["name"] = "binary:logistic"
    first = learner["gradient_booster"]["model"]["trees"][0]
    for node, left in enumerate(first["left_children"]):
        if left < 0:
            first["split_conditions"][node] += start + shift
    classifier = xgb.XGBClassifier(n_jobs=1)
    classifier.load_model(bytearray(json.dumps(saved).encode()))
    return classifier


def split_points(booster: xgb.Booster) -> tuple[NDArray[np.int64], Singles, Singles]:
    """The columns, points and weights of the split points that gained most."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    keys = ("left_children", "split_indices", "split_conditions", "loss_changes", "default_left")
    left, columns, points, gains, default = (np.concatenate([t[k] for t in trees]) for k in keys)
    inner = left >= 0
    missing = inner & (default == 1)
    pairs = np.vstack([np.c_[columns, points][inner], np.c_[columns, points + np.inf][missing]])
    cuts, index = np.unique(pairs, axis=0, return_inverse=True)
    weights = np.bincount(index.ravel(), np.sqrt(np.abs(np.r_[gains[inner], gains[missing]])))
    kept = np.argsort(-weights, kind="stable")[:_MAX_CUTS]
    points = np.where(np.isinf(cuts[kept, 1]), np.nan, cuts[kept, 1])
    return cuts[kept, 0].astype(np.int64), points.astype("f"), weights[kept].astype("f")
