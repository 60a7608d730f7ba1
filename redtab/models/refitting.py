"""Fitting a fresh copy of a user's model, or saying why no faithful copy can be made."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from redtab.core.domain import Domain
from redtab.core.errors import NotApplicable, withheld
from redtab.core.spelling import Levels
from redtab.core.threads import one_blas_thread
from redtab.models.boosters import declared_categories, is_a
from redtab.models.inputs import last_step
from redtab.models.isolation import cannot_retrain, isolated, lightgbm_settings
from redtab.models.scoring import POSITIVE_INDEX, Scorer
from redtab.models.victims import Victim

_STOPPING = ("early_stopping", "early_stopping_round", "early_stopping_rounds", "n_iter_no_change")
_ROUNDS = ("num_iterations", "num_iteration", "num_boost_round", "num_round", "num_rounds")
# A saved LightGBM model also records how it ran, which a copy must not inherit.
_RUN = (
    "categorical_column",
    "categorical_feature",
    "device",
    "device_type",
    "num_threads",
    "verbose",
)


def refit(
    original: Scorer, domain: Domain, seed: int, adjust: Callable[[Any], None] | None = None
) -> Any:
    """A model with the same settings, fitted on `domain.train`.

    A search is replaced by its winner, and early stopping by the number of rounds that it chose.
    `adjust` may change the settings of the copy before it is fitted.
    """
    model = getattr(original.model, "best_estimator_", original.model)
    booster = is_a(model, "lightgbm", "Booster")
    if is_a(model, "xgboost", "Booster"):
        raise cannot_retrain("an XGBoost booster or file does not keep its training settings")
    if (adjust or not booster) and not hasattr(model, "get_params"):
        raise cannot_retrain("it is not a scikit-learn estimator")
    rows, labels = original.prepare(domain.train), _labels(original, domain)
    try:
        with fitting(model):
            if booster:
                fitted = _refit_lightgbm(model, rows, labels, seed)
            else:
                fitted = _fresh_copy(model, seed)
                if adjust:
                    adjust(fitted)
                fitted.fit(rows, labels, **_fit_options(model))
    except NotApplicable:
        raise
    except Exception as error:
        raise cannot_retrain(f"fitting a copy failed. {withheld(error)}".rstrip(".")) from error
    setattr(fitted, POSITIVE_INDEX, original.positive_index)
    return fitted


@contextmanager
def fitting(model: Any) -> Iterator[None]:
    """The conditions under which redtab fits a model."""
    learner = last_step(model)
    with ExitStack() as conditions:
        if isinstance(learner, RandomForestClassifier | ExtraTreesClassifier):
            # A forest grows on every core, but predicts on one so that its sums keep their order.
            conditions.enter_context(joblib.parallel_config("threading", n_jobs=-1))
        elif isinstance(model, Victim) or isinstance(learner, LogisticRegression):
            conditions.enter_context(one_blas_thread())
        conditions.enter_context(warnings.catch_warnings())
        # A limit on iterations is part of a model's definition.
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def _labels(original: Scorer, domain: Domain) -> Any:
    """The training labels in the model's own coding."""
    classes, positive = np.asarray(original.classes), original.positive_index
    if len(classes) == 2:
        return classes[np.where(domain.labels(domain.train), positive, 1 - positive)]
    levels = Levels(original.classes)
    codes = levels.codes(domain.train[domain.target])
    if levels.code(domain.positive) != positive or set(codes) != set(range(len(classes))):
        raise cannot_retrain("its classes are not the labels of the training rows")
    return classes[codes]


def _fresh_copy(model: Any, seed: int) -> Any:
    copy = isolated(model)
    for prefix, part in _parts(model):
        settled = _fixed_rounds(part) | _fixed_columns(part)
        copy.set_params(**{prefix + key: value for key, value in settled.items()})
    return copy.set_params(**{k: seed for k in copy.get_params() if k.endswith("random_state")})


def _parts(model: Any) -> Iterator[tuple[str, Any]]:
    """The model and each estimator inside it, with the prefix of its settings."""
    yield "", model
    for key, part in model.get_params().items():
        if hasattr(part, "get_params") and not isinstance(part, type):
            yield f"{key}__", part


def _fixed_rounds(part: Any) -> dict[str, Any]:
    """Settings that train as many rounds as the part uses, without its validation rows."""
    if is_a(part, "xgboost", "XGBModel") and part.__sklearn_is_fitted__():
        # Loading a file fills in these two, and leaves every training setting at its default.
        if isinstance(part.base_score, list) and part.n_estimators is None:
            raise cannot_retrain(
                "it was loaded from an XGBoost file, which keeps no training settings"
            )
        harmless = ("EarlyStopping", "EvaluationMonitor")
        if any(type(callback).__name__ not in harmless for callback in part.callbacks or ()):
            raise cannot_retrain("it was trained with callbacks")
        best = part.get_booster().attr("best_iteration")
        rounds = {} if best is None else {"n_estimators": int(best) + 1}
        return {"early_stopping_rounds": None, "callbacks": None, **rounds}
    if is_a(part, "lightgbm", "LGBMModel") and part.__sklearn_is_fitted__():
        settings, count = part.get_params(), _rounds(part.booster_)
        rounds = {key: count for key in ("n_estimators", *_ROUNDS) if key in settings}
        return rounds | {key: 0 for key in _STOPPING if key in settings}
    return {}


def _fixed_columns(part: Any) -> dict[str, Any]:
    """Columns that were picked by dtype stay picked, whatever dtype a file gives them."""
    if isinstance(part, ColumnTransformer) and hasattr(part, "transformers_"):
        picked = {name: columns for name, _, columns in part.transformers_}
        return {
            "transformers": [(n, step, picked[n]) for n, step, _ in isolated(part).transformers]
        }
    if getattr(part, "is_categorical_", None) is not None:
        return {"categorical_features": part.is_categorical_}
    return {}


def _rounds(booster: Any) -> int:
    best: int = booster.best_iteration
    return best if best > 0 else int(booster.current_iteration())


def _fit_options(model: Any) -> dict[str, Any]:
    """LightGBM is told at `fit`, not in its settings, which number columns are categories."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    if is_a(model, "lightgbm", "LGBMModel") and model.__sklearn_is_fitted__():
        if declared := declared_categories(model.booster_):
            return {f"{prefix}categorical_feature": declared}
        if model.booster_.pandas_categorical:
            return {f"{prefix}categorical_feature": []}
    return {}


def _refit_lightgbm(booster: Any, rows: pd.DataFrame, labels: Any, seed: int) -> Any:
    lightgbm, dropped = sys.modules["lightgbm"], {*_STOPPING, *_ROUNDS, *_RUN}
    if not {"objective", "application"} & set(booster.params):
        raise cannot_retrain("its file does not hold its training settings")
    settings = {
        key: value
        for key, value in lightgbm_settings(booster.params).items()
        if key not in dropped and not key.endswith(("seed", "random_state"))
    }
    data = lightgbm.Dataset(rows, labels, categorical_feature=declared_categories(booster))
    return lightgbm.train(settings | {"seed": seed, "verbosity": -1}, data, _rounds(booster))
