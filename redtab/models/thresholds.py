"""The score from which a model's own `predict` gives the positive class."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.special import expit

from redtab.core.arrays import Floats, Mask
from redtab.models.families import has_own_code
from redtab.models.families.base import LIKELIER, Family
from redtab.models.wrappers import THRESHOLD_CLASSIFIERS

DECIDING = ("predict", "predict_proba", "decision_function")
# libsvm works out its probabilities to about this precision.
_OVERLAP = 0.01


def recorded_threshold(
    wrappers: list[Any], family: Family, classes: list[Any], positive: int
) -> tuple[float, bool]:
    """The threshold that a binary model's settings imply, and whether `predict` surely uses it."""
    own, altered = family.threshold(), has_own_code(family.model, *DECIDING)
    known = own is not None and not (family.library and altered)
    value, counted = LIKELIER if own is None else own, 1
    if outer := next((w for w in wrappers if isinstance(w, THRESHOLD_CLASSIFIERS)), None):
        tuned = hasattr(outer, "best_threshold_")
        value = outer.best_threshold_ if tuned else outer.threshold
        label = outer._curve_scorer._get_pos_label() if tuned else outer.pos_label
        margins = outer.response_method == "decision_function"
        if margins and hasattr(outer, "predict_proba"):
            # With scikit-learn's logistic loss, the probability is the sigmoid of the margin.
            loss = getattr(family.model, "loss", "log_loss")
            known &= family.library == "sklearn" and loss == "log_loss"
        else:
            known |= not altered
        margins |= not hasattr(outer, "predict_proba")
        value = 0.5 if value == "auto" else expit(value) if margins else value
        counted = 1 if label is None else classes.index(label)
    known &= not any(has_own_code(wrapper, *DECIDING) for wrapper in wrappers)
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
