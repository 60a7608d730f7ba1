"""Fitting a victim, or a fresh copy of a user's estimator, on a domain's training rows."""

import pickle
from collections import OrderedDict
from typing import Any

import joblib
import numpy as np

from redtab.core.arguments import checked
from redtab.core.domain import Domain
from redtab.core.errors import ModelError, one_line
from redtab.core.fingerprint import fingerprint
from redtab.models.refitting import fitting, refit
from redtab.models.scoring import scorer
from redtab.models.victims import build

_REMEMBERED_MODELS = 32
_REMEMBERED_BYTES = 320_000_000
# Models are kept as bytes, so that no two callers share one.
_fitted: OrderedDict[str, bytes] = OrderedDict()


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
    key = joblib.hash((model, fingerprint(rows), labels))
    if (stored := _fitted.get(key)) is not None:
        return pickle.loads(stored)
    _fitted[key] = pickle.dumps(_fit(model, rows, labels))
    while len(_fitted) > _REMEMBERED_MODELS or sum(map(len, _fitted.values())) > _REMEMBERED_BYTES:
        _fitted.popitem(last=False)
    return model


def forget_models() -> None:
    """Free the memory of the victims that `train` remembers."""
    _fitted.clear()


def _fit(model: Any, rows: Any, labels: Any) -> Any:
    try:
        with fitting(model):
            return model.fit(rows, labels)
    except (TypeError, ValueError) as error:
        raise ModelError(f"The model could not be trained. {one_line(error)}") from error
