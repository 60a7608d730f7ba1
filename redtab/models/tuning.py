"""XGBoost chosen by random search with early stopping, as the credit lesson chooses its GBM."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterSampler
from tqdm.auto import tqdm

from redtab.core.arguments import checked
from redtab.core.domain import Domain
from redtab.core.errors import InputError
from redtab.models.victims import Victim, build

_SHARES = (np.arange(1, 11) / 10).tolist()
_PATIENCE = 5


@dataclass(frozen=True, eq=False)
class Tuned:
    """The best `model`, the `settings` with which `train` fits its twin, and all `trials`."""

    model: Victim
    settings: dict[str, Any]
    trials: pd.DataFrame


@checked
def random_search(
    domain: Domain, *, models: int = 20, max_depth: int = 19, seed: int = 0, **fixed: Any
) -> Tuned:
    """Try `models` random settings, and keep the one with the lowest log loss on the test rows.

    The test rows also stop each fit early, so the winner's figures on them flatter it a little.
    `fixed` settings go to every model.
    """
    if models < 1 or max_depth < 1:
        raise InputError("The search needs at least one model, of depth 1 or more.")
    domain.require_training()
    space = {
        "n_estimators": list(range(1, 452, 50)),
        "max_depth": list(range(1, max_depth + 1, 2)),
        "subsample": _SHARES,
        "colsample_bytree": _SHARES,
    }
    encode = build("xgboost", domain)["encode"]
    rows = encode.fit_transform(domain.train)
    held_out = encode.transform(domain.test), domain.labels(domain.test)
    trials, learners = [], []
    draws = ParameterSampler(space, models, random_state=seed)
    for drawn in tqdm(draws, "Random search", leave=False, delay=2, disable=None):
        settings = {**drawn, **fixed}
        learner = build("xgboost", domain, random_state=seed, **settings)["learn"]
        learner.set_params(early_stopping_rounds=_PATIENCE)
        learner.fit(rows, domain.labels(domain.train), eval_set=[held_out], verbose=False)
        learners.append(learner)
        trials.append(settings | {"n_estimators": learner.best_iteration + 1})
    losses = [learner.best_score for learner in learners]
    best = int(np.argmin(losses))
    table = pd.DataFrame(trials).assign(log_loss=losses).sort_values("log_loss", ignore_index=True)
    model = Victim([("encode", encode), ("learn", learners[best])])
    return Tuned(model, trials[best], table)
