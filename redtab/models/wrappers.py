"""Looking inside pipelines, searches and threshold classifiers."""

from typing import Any, NamedTuple

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

THRESHOLD_CLASSIFIERS = (FixedThresholdClassifier, TunedThresholdClassifierCV)
_LIBRARIES = ("imblearn", "lightgbm", "redtab", "sklearn", "xgboost")


class Parts(NamedTuple):
    """The `steps` that a row passes to reach the `learner`. `wrappers` has the outermost first."""

    wrappers: list[Any]
    steps: list[Any]
    learner: Any


def unwrap(model: Any) -> Parts:
    """A model without the wrappers that hand on its learner's scores unchanged."""
    steps = []
    if isinstance(model, Pipeline):
        *steps, inner = (step for _, step in model.steps)
        # A sampler acts in training only.
        steps = [s for s in steps if s not in (None, "passthrough") and not is_sampler(s)]
    elif isinstance(model, (FrozenEstimator, *THRESHOLD_CLASSIFIERS)):
        inner = vars(model).get("estimator_", model.estimator)
    elif hasattr(model, "best_estimator_"):
        inner = model.best_estimator_
    else:
        return Parts([], [], model)
    wrappers, later, learner = unwrap(inner)
    return Parts([model, *wrappers], steps + later, learner)


def is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample")


def has_own_code(part: Any, *methods: str) -> bool:
    """Whether one of `methods` comes from outside the libraries whose behaviour is known."""
    kinds = [k for k in type(part).__mro__ if k.__module__.partition(".")[0] not in _LIBRARIES]
    return any(name in getattr(own, "__dict__", ()) for own in (part, *kinds) for name in methods)
