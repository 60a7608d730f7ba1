"""The out-of-fold label check."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from redtab.core.arguments import checked
from redtab.core.domain import Domain
from redtab.core.errors import InputError
from redtab.defenses.data.suspects import flag_highest
from redtab.models.scoring import scorer
from redtab.models.training import train


@checked
def out_of_fold(
    domain: Domain,
    *,
    remove: int,
    victim: Any = "forest",
    folds: int = 5,
    seed: int = 0,
    **settings: Any,
) -> pd.DataFrame:
    """Flag the rows labelled negative that models trained without them score highest.

    `victim` and `settings` are as in `models.train`.
    """
    domain.require_training()
    rows, positive = domain.train, domain.labels(domain.train)
    smaller_class = int(min(positive.sum(), (~positive).sum()))
    if not 2 <= folds <= smaller_class:
        raise InputError(f"Cannot make {folds} folds: the smaller class has {smaller_class} rows.")
    scores = np.empty(len(rows))
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    for seen, held_out in splitter.split(scores, positive):
        model = train(victim, domain.with_train(rows.iloc[seen]), seed=seed, **settings)
        scores[held_out] = scorer(model, domain)(rows.iloc[held_out])
    return flag_highest(rows, np.where(positive, np.nan, scores), remove)
