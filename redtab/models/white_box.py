"""Opening a model: its trees or weights, and the steps that lead up to them."""

import hashlib
import pickle
import sys
import warnings
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import ensemble, linear_model, svm, tree

from redtab.core.arrays import Floats, as_floats
from redtab.core.errors import NotApplicable, RedtabError, one_line, withheld
from redtab.models.scoring import Scorer
from redtab.models.wrappers import has_own_code, unwrap
from redtab.solver import from_sklearn
from redtab.solver.ensemble import Ensemble
from redtab.solver.from_lightgbm import read_lightgbm
from redtab.solver.from_xgboost import read_xgboost
from redtab.solver.lineage import Source, is_plain, trace

_REMEMBERED_MODELS = 3
_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesClassifier,
    tree.DecisionTreeClassifier,
)
_LINEAR = (
    linear_model.LogisticRegression,
    linear_model.RidgeClassifier,
    linear_model.SGDClassifier,
    svm.LinearSVC,
)
_LIBRARY_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Linear:
    """A model whose score is the sigmoid of `intercept` plus weighted inputs."""

    weights: Floats
    intercept: float


@dataclass(frozen=True, eq=False)
class WhiteBox:
    """A model's `learner` in array form, and the raw column behind each of its inputs.

    `encode` runs the model's real steps on raw rows, and returns the learner's inputs. The score
    is one minus the learner's if `reversed`. `order` gives the position of each input in the
    table that the learner was handed. `memory` keeps what callers work out from this form.
    """

    learner: Ensemble | Linear
    encode: Callable[[pd.DataFrame], Floats]
    sources: list[Source]
    order: list[int]
    reversed: bool
    memory: dict[str, Any]


_read: OrderedDict[bytes, tuple[Ensemble | Linear, dict[str, Any]]] = OrderedDict()


def open_model(model: Scorer, rows: pd.DataFrame) -> WhiteBox:
    """Read `model`, or raise `NotApplicable`. Callers must check the result against its scores."""
    wrappers, steps, learner = unwrap(model.model)
    read = _reader(learner, model.positive_index)
    for wrapper in wrappers:
        if has_own_code(wrapper, "predict_proba", "decision_function"):
            raise _no_exact_search(wrapper)
    if model.always_asks:
        raise NotApplicable("The model's `predict` is not known to be a threshold on its score.")
    # Histogram boosting has a step of its own, which codes categories and moves them to the front.
    own_step = getattr(learner, "_preprocessor", None)
    boosted = read in (read_xgboost, read_lightgbm)

    def transform(rows: pd.DataFrame) -> Any:
        if boosted and learner is model.model:
            return model.feed.matrix(rows)
        table = model.prepare(rows)
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                for step in [*steps, own_step] if own_step else steps:
                    table = step.transform(table)
        except Exception as error:
            raise NotApplicable(f"The model refuses a valid record. {withheld(error)}") from error
        return table

    try:
        sources = [Source(position) for position in model.feed.layout()]
        for step in steps:
            sources = trace(step, sources)
        moved = trace(own_step, [Source(position) for position in range(len(sources))])
        sources = [
            sources[at]._replace(ordered=kept and sources[at].ordered) for at, kept, _ in moved
        ]
        zeros_are_gaps = read is read_xgboost and sparse.issparse(transform(rows.iloc[:1]))
        key = _fingerprint(model.model, model.positive_index, model.columns, zeros_are_gaps)
        if key in _read:
            form, memory = _read.pop(key)
        else:
            form, memory = read_xgboost(learner, True) if zeros_are_gaps else read(learner), {}
    except RedtabError:
        raise
    except _LIBRARY_ERRORS as error:
        raise NotApplicable(f"The model could not be read. {one_line(error)}") from error
    if key:
        _read[key] = form, memory
        if len(_read) > _REMEMBERED_MODELS:
            _read.popitem(last=False)
    width = form.width if isinstance(form, Ensemble) else len(form.weights)
    if len(sources) != width or any(source.column < 0 for source in sources):
        raise NotApplicable("The model's steps do not keep its columns apart.")
    is_reversed = (isinstance(form, Linear) or form.logistic) and model.positive_index == 0
    return WhiteBox(
        form,
        lambda rows: _numbers(transform(rows), width, boosted),
        sources,
        [source.column for source in moved],
        is_reversed,
        memory,
    )


def _reader(learner: Any, positive_index: int) -> Callable[[Any], Ensemble | Linear]:
    def is_a(*kinds: Any) -> bool:
        methods = ("predict_proba", "predict", "decision_function")
        return any(is_plain(learner, kind, *methods) for kind in kinds)

    # A model from either library has already imported it.
    xgboost, lightgbm = sys.modules.get("xgboost"), sys.modules.get("lightgbm")
    if xgboost and is_a(xgboost.XGBClassifier, xgboost.Booster):
        return read_xgboost
    if lightgbm and is_a(lightgbm.LGBMClassifier, lightgbm.Booster):
        return read_lightgbm
    if is_a(*_FORESTS):
        return lambda forest: from_sklearn.read_forest(forest, positive_index)
    if is_a(ensemble.GradientBoostingClassifier):
        return from_sklearn.read_gradient_boosting
    if is_a(ensemble.HistGradientBoostingClassifier):
        return from_sklearn.read_histogram_boosting
    if is_a(*_LINEAR):
        return _read_linear
    raise _no_exact_search(learner)


def _no_exact_search(part: Any) -> NotApplicable:
    return NotApplicable(f"There is no exact search for a model of type {type(part).__name__}.")


def _read_linear(learner: Any) -> Linear:
    if len(learner.classes_) != 2 or getattr(learner, "loss", None) == "modified_huber":
        raise NotApplicable("The linear model's score is not the sigmoid of one weighted sum.")
    weights = np.asarray(learner.coef_, dtype=np.float64).ravel()
    return Linear(weights, float(np.ravel(learner.intercept_)[0]))


def _fingerprint(*parts: Any) -> bytes:
    """A digest of content, since a model can be fitted again. Empty if it cannot be pickled."""
    digest = hashlib.sha256()
    try:
        pickler = pickle.Pickler(SimpleNamespace(write=digest.update), protocol=5)
        pickler.dump(parts)
    except (AttributeError, TypeError, pickle.PicklingError):
        return b""
    return digest.digest()


def _numbers(table: Any, width: int, boosted: bool) -> Floats:
    """The numbers that the learner compares with its thresholds."""
    try:
        if isinstance(table, pd.DataFrame):
            table = np.column_stack([_column(cells, boosted) for _, cells in table.items()])
        table = table.toarray() if sparse.issparse(table) else table
        return np.require(np.asarray(table), np.float64, ["C", "W"]).reshape(len(table), width)
    except (TypeError, ValueError) as error:
        raise NotApplicable(f"The model's inputs are not numbers. {withheld(error)}") from error


def _column(cells: pd.Series, boosted: bool) -> Floats:
    by_code = boosted and isinstance(cells.dtype, pd.CategoricalDtype)
    return as_floats(cells.cat.codes.where(cells.notna()) if by_code else cells)
