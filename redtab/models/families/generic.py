"""A function, or any object with the methods of a scikit-learn classifier."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, is_regressor

from redtab.core.errors import ModelError
from redtab.models.families.base import NOT_A_CLASSIFIER, Family

_NOTES = {
    "decision_function": ["The model gives margins, which are squashed so that 0 becomes 0.5."],
    "predict": ["The model gives only labels, so each score is 0 or 1."],
}


class Generic(Family):
    """The family of a model that no other recognises."""

    _method = "predict_proba"

    def check(self) -> list[str]:
        model = self.model
        if isinstance(model, BaseEstimator) and is_regressor(model):
            raise ModelError(NOT_A_CLASSIFIER)
        methods = ["predict_proba", *(_NOTES if hasattr(model, "classes_") else ())]
        self._method = next((name for name in methods if hasattr(model, name)), "")
        if not self._method and (isinstance(model, type) or not callable(model)):
            raise ModelError(
                f"An object of type {type(model).__name__} cannot score rows. Give a fitted "
                "classifier, a function from a DataFrame to probabilities, or rt.models.load(path)."
            )
        return _NOTES.get(self._method, [])

    def score(self, table: Any) -> Any:
        if not self._method:
            return self.model(table)
        answer = quietly(getattr(self.model, self._method), table)
        if self._method == "predict":
            return np.asarray(answer)[:, None] == self.classes()
        if self._method == "decision_function":
            return expit(answer) if len(self.classes()) == 2 else softmax(answer, axis=1)
        return answer


def quietly(predict: Callable[[Any], Any], table: Any) -> Any:
    with warnings.catch_warnings():
        # LightGBM invents names for an array, then warns in a pipeline that they are missing.
        warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
        return predict(table)
