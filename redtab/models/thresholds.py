"""The score from which a model's own `predict` gives the positive class."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.special import expit

from redtab.core.arrays import Floats, Mask
from redtab.models.boosters import is_a
from redtab.models.wrappers import THRESHOLD_CLASSIFIERS, has_own_code, unwrap

# Of two classes, these predict the likelier one.
_LIKELIER = {
    "sklearn.calibration": ["CalibratedClassifierCV"],
    "sklearn.ensemble": [
        *("ExtraTreesClassifier", "GradientBoostingClassifier", "HistGradientBoostingClassifier"),
        *("RandomForestClassifier", "VotingClassifier"),
    ],
    "sklearn.linear_model._base": ["LinearClassifierMixin"],
    "sklearn.neighbors": ["KNeighborsClassifier"],
    "sklearn.neural_network": ["MLPClassifier"],
    "sklearn.tree": ["DecisionTreeClassifier"],
    "lightgbm": ["LGBMClassifier"],
    "xgboost": ["XGBClassifier"],
}
# libsvm works out its probabilities to about this precision.
_OVERLAP = 0.01


def recorded_threshold(model: Any, classes: list[Any], positive: int) -> tuple[float, bool]:
    """The threshold that a binary model's settings imply, and whether `predict` surely uses it."""
    wrappers, _, learner = unwrap(model)
    known = any(is_a(learner, library, *kinds) for library, kinds in _LIKELIER.items())
    if outer := next((w for w in wrappers if isinstance(w, THRESHOLD_CLASSIFIERS)), None):
        tuned = hasattr(outer, "best_threshold_")
        value = outer.best_threshold_ if tuned else outer.threshold
        label = outer._curve_scorer._get_pos_label() if tuned else outer.pos_label
        if outer.response_method != "decision_function" and hasattr(outer, "predict_proba"):
            value, known = 0.5 if value == "auto" else value, True
        else:
            value = 0.5 if value == "auto" else expit(value)
            # With the logistic loss, the probability is the sigmoid of the margin.
            logistic = getattr(learner, "loss", "log_loss") == "log_loss"
            known &= logistic and not is_a(learner, "lightgbm", "LGBMModel")
            known |= not hasattr(outer, "predict_proba")
        counted = 1 if label is None else classes.index(label)
    elif is_a(learner, "xgboost", "XGBClassifier") and learner.objective == "binary:logitraw":
        value, counted = 1 - expit(0.5), 0  # It compares the margin itself with 0.5.
    else:
        value, counted = 0.5, 0  # A tie goes to the first class.
    methods = ("predict", "predict_proba", "decision_function")
    known &= not any(has_own_code(p, *methods) for p in (*wrappers, learner))
    return float(value) if counted == positive else _complement(float(value)), known


def _complement(threshold: float) -> float:
    """The lowest score that leaves the other class below `threshold`.

    A forest's scores are fractions, and in floats 1 - 0.9 is not one tenth.
    """
    share = Fraction(threshold).limit_denominator(10**9)
    return float(1 - share) if float(share) < threshold else math.nextafter(float(1 - share), 2)


def observed_threshold(scores: Floats, flagged: Mask, expected: float) -> float | None:
    """A threshold that flags these rows: `expected` or the roundest one. None if there is none."""
    low, high = scores[~flagged].max(initial=0), scores[flagged].min(initial=1)
    if low - high > _OVERLAP:
        return None
    rounded = (np.floor(high * 10**digits + 1e-9) / 10**digits for digits in range(1, 16))
    return float(next((t for t in (expected, *rounded) if low < t <= high), (low + high) / 2))
