"""Fitting a victim, or a fresh copy of a user's estimator, on a domain's training rows."""

from typing import Any

import numpy as np

from redtab.core.arguments import checked
from redtab.core.domain import Domain
from redtab.core.errors import ModelError, one_line
from redtab.models.refitting import fitting, refit
from redtab.models.scoring import scorer
from redtab.models.victims import build


@checked
def train(victim: Any, domain: Domain, *, seed: int = 0, **settings: Any) -> Any:
    """Fit a model on `domain.train`.

    `victim` is one of `VICTIMS`, with `settings` for its learner, or a model to copy; if
    no faithful copy can be made, `NotApplicable` says why.
    """
    domain.require_training()
    seed %= 2**32  # Seeds that are derived from a large one pass what scikit-learn takes.
    if not isinstance(victim, str):
        return refit(scorer(victim, domain), domain, seed)
    model = build(victim, domain, **{"random_state": seed, **settings})
    rows, labels = domain.train[domain.features], domain.labels(domain.train).astype(np.int64)
    try:
        with fitting(model):
            return model.fit(rows, labels)
    except (TypeError, ValueError) as error:
        raise ModelError(f"The model could not be trained. {one_line(error)}") from error
