"""Measuring one job: its time, and the part spent inside learners."""

import functools
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeRegressor

from redtab.attacks.extraction.smoothing import Smoother

_CLASSIFIERS = (
    *(Pipeline, xgboost.XGBClassifier, RandomForestClassifier),
    *(LogisticRegression, MLPClassifier),
)
_LEARNING = (
    *((owner, method) for owner in _CLASSIFIERS for method in ("fit", "predict_proba")),
    *((xgboost.Booster, method) for method in ("predict", "inplace_predict", "update")),
    (xgboost.XGBRegressor, "fit"),
    (xgboost.DMatrix, "__init__"),
    (xgboost.QuantileDMatrix, "__init__"),
    (DecisionTreeRegressor, "fit"),
    (Smoother, "__init__"),
    (Smoother, "__call__"),
)


@dataclass
class Reading:
    """`floor` is the time during which some model was being fitted or was predicting."""

    seconds: float = 0.0
    floor: float = 0.0


@contextmanager
def meter():
    reading, lock, busy = Reading(), threading.Lock(), 0

    def timed(method):
        @functools.wraps(method)
        def wrapper(*arguments, **options):
            nonlocal busy
            with lock:
                busy += 1
                reading.floor -= time.perf_counter() if busy == 1 else 0
            try:
                return method(*arguments, **options)
            finally:
                with lock:
                    busy -= 1
                    reading.floor += time.perf_counter() if busy == 0 else 0

        return wrapper

    with ExitStack() as patches:
        for owner, name in _LEARNING:
            patches.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        started = time.perf_counter()
        yield reading
        reading.seconds = time.perf_counter() - started
