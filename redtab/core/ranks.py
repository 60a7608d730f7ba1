"""The area under the ROC curve, row by row, with the intervals of DeLong and others (1988)."""

import math

import numpy as np
import scipy

from redtab.core.arrays import Floats, Mask
from redtab.core.estimates import Z_95, Estimate


def placements(scores: Floats, positive: Mask) -> Floats:
    """For each row, the share of the other class that it is ranked rightly against.

    The mean over either class is the AUC, which is Mann and Whitney's U as a share of all pairs.
    """
    below: Floats = scipy.stats.rankdata(scores)
    for members in (positive, ~positive):
        below[members] -= scipy.stats.rankdata(scores[members])
    below /= np.where(positive, (~positive).sum(), positive.sum())
    return np.where(positive, below, 1 - below)


def auc(scores: Floats, positive: Mask, control: Floats | None = None) -> Estimate:
    """The AUC of `scores`, or its gain over that of the `control` scores of the same rows."""
    places = placements(scores, positive)
    places -= 0 if control is None else placements(control, positive)
    value = float(places[positive].mean())
    half = Z_95 * math.sqrt(sum(places[side].var() / side.sum() for side in (positive, ~positive)))
    return Estimate(value, value - half, value + half)
