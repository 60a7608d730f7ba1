"""The control for membership inference: answers like the model's, from a copy that recalls no row.

Drift, resampling and cleaning make training rows look different to any model. They do so to a
close copy as well, so only what an attack gains on the model over the copy is memory.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder, normalize

from redtab.attacks.extraction.boosting import boost, log_odds, margins
from redtab.core.arrays import Floats, Ints, Singles, as_singles

_BLOCKS = 100
_FOLDS = 3


def copy_answers(design: Singles, answers: Floats, seed: int) -> Floats:
    """For each row, the answer of a copy that learnt from the answers to other rows, and no label.

    The model's own answers are dealt out in the copy's order, so both have one scale and ties.
    """
    copied, answered = answers.copy(), ~np.isnan(answers)
    design, answers = design[answered], answers[answered]
    # Equal rows share a fold, or the copy would learn a row from its duplicate.
    folds = pd.util.hash_pandas_object(pd.DataFrame(design), index=False).to_numpy() % _FOLDS
    if len(np.unique(folds)) < 2:
        return copied
    targets, guess, terms = log_odds(answers, 0.5)[0], np.empty(len(answers)), _terms(design)
    for fold in np.unique(folds):
        learn = folds != fold
        # Trees follow a sum of many small terms poorly, so they start from a linear model.
        line = Ridge().fit(terms[learn], targets[learn]).predict(terms)
        wider = as_singles(np.c_[design, line])
        trees = boost(wider[learn], (targets - line)[learn], 60, seed, max_bin=64)
        guess[~learn] = line[~learn] + margins(trees, wider[~learn])
    copied[answered] = np.sort(answers)[rankdata(guess, "min") - 1]
    return copied


def similar_rows(design: Singles) -> Ints:
    """A block number for each of the shuffled rows. One customer's rows tend to share a block."""
    ranks = _ranks(design)
    return np.asarray((ranks @ normalize(ranks[:_BLOCKS]).T).argmax(axis=1))


def _terms(design: Singles) -> Any:
    """The ranks, and an indicator for each value of the columns whose values recur."""
    ranks = _ranks(design)
    coded = ranks[:, pd.DataFrame(ranks).nunique() <= len(ranks) / 4]
    levels = [OneHotEncoder().fit_transform(coded)] if coded.size else []
    return sparse.hstack([sparse.csr_array(ranks), *levels], format="csr")


def _ranks(design: Singles) -> Floats:
    """Each column's ranks from -0.5 to 0.5, with missing values first."""
    return np.asarray(rankdata(np.nan_to_num(design, nan=-np.inf), axis=0) / len(design) - 0.5)
