"""Which of a model's classes is the positive one."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from redtab.core.arrays import Floats, Mask
from redtab.core.domain import Domain
from redtab.core.errors import ModelError
from redtab.core.spelling import Levels

_ROWS_PER_CLASS = 1000
# Chance passes this once in about 4,000 tries.
CLEAR_LEAD = 3.5


def lead(scores: Floats, positive: Mask) -> float:
    """By how many standard errors the positive rows outrank the others (Mann and Whitney)."""
    if np.ptp(scores) == 0 or positive.all() or not positive.any():
        return 0.0
    # Their z, corrected for ties, is this multiple of the rank correlation.
    return float(spearmanr(scores, positive).statistic) * math.sqrt(len(scores) - 1)


def balanced_rows(domain: Domain, rows: pd.DataFrame) -> pd.DataFrame:
    """A bounded number of rows of each class, evenly spaced."""
    positive = domain.labels(rows)
    members = [np.flatnonzero(positive), np.flatnonzero(~positive)]
    spaced = [found[:: math.ceil(len(found) / _ROWS_PER_CLASS)] for found in members]
    return rows.iloc[np.sort(np.concatenate(spaced))]


def positive_class(
    classes: Sequence[Any], domain: Domain, probabilities: Callable[[pd.DataFrame], Floats]
) -> tuple[int, list[str]]:
    """The position of the positive class, and notes on how it was found.

    Where the model's classes are not the data's labels (0 and 1 for Good and Bad, or for 1 and 2),
    nothing records the coding, so the model's own scores on labelled rows decide.
    """
    levels, wanted = Levels(classes), f"{domain.target} = {domain.positive!r}"
    labels = {*domain.train[domain.target].unique(), *domain.test[domain.target].unique()}
    index, known = levels.code(domain.positive), {levels.code(label) for label in labels}
    if index >= 0 and known >= set(range(len(classes))) and (-1 not in known or min(classes) != 0):
        rest = f"The model has {len(classes)} classes. {wanted} is tested against the rest."
        return index, [rest] if len(classes) > 2 else []
    if len(classes) > len(labels):
        raise ModelError(
            f"The model has {len(classes)} classes, but {domain.target!r} has {len(labels)} "
            "values. Wrap it in a function that returns the probability of the positive class."
        )
    opening = f"The model's classes are {', '.join(map(repr, classes))}, not the data's labels."
    for part in filter(len, (domain.test, domain.train)):
        rows = balanced_rows(domain, part)
        leads = [lead(scores, domain.labels(rows)) for scores in probabilities(rows).T]
        if max(leads) > CLEAR_LEAD:
            index = int(np.argmax(leads))
            return index, [f"{opening} Its scores show that {classes[index]!r} means {wanted}."]
    if len(classes) > 2 or any(isinstance(name, str) for name in classes):
        raise ModelError(
            f"{opening} Its scores do not show which one means {wanted}. Use the model's own "
            "labels in the data, or wrap it in a function that returns that probability."
        )
    return 1, [
        f"{opening} Its scores do not tell the classes apart, so {classes[1]!r} is assumed to "
        f"mean {wanted}."
    ]
