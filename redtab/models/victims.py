"""The built-in models. Each takes raw columns and does its own encoding."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from xgboost import XGBClassifier

from redtab.core.column import Column
from redtab.core.domain import Domain
from redtab.core.errors import require_known
from redtab.models.decisions import lead
from redtab.models.encoding import encoder


class Victim(Pipeline):  # type: ignore[misc]
    """A pipeline of `encode` and `learn`, whose class 1 is always the positive class."""


_LEARNERS: dict[str, Callable[[], Any]] = {
    "logistic": lambda: LogisticRegression(max_iter=2000),
    "forest": lambda: RandomForestClassifier(n_estimators=150),
    "perceptron": lambda: MLPClassifier(hidden_layer_sizes=(64, 32), alpha=1e-4, max_iter=200),
    "xgboost": lambda: XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1),
    "monotone": lambda: XGBClassifier(n_estimators=46, max_depth=3, learning_rate=0.1),
}
VICTIMS = tuple(_LEARNERS)


def build(name: str, domain: Domain, **settings: Any) -> Victim:
    """An unfitted victim for the domain's features. `settings` go to the learner."""
    require_known("victim", [name], VICTIMS)
    learner = _LEARNERS[name]()
    require_known(f"setting of {name}", settings, learner.get_params())
    encode = encoder(domain.schema, raw_numbers=isinstance(learner, XGBClassifier))
    if name == "monotone":
        # Numbers come first in the encoded table, and XGBoost leaves the rest unconstrained.
        signs = tuple(risk_direction(domain.schema[number], domain) for number in encode.numbers)
        learner.set_params(monotone_constraints=signs or None)
    return Victim([("encode", encode), ("learn", learner.set_params(**settings))])


def risk_direction(column: Column, domain: Domain) -> int:
    """The declared direction, or else the sign of the rank correlation with the target."""
    if column.monotone:
        return column.monotone
    rows = domain.reference
    values, positive = column.encode(rows[column.name]), domain.labels(rows)
    known = ~np.isnan(values)
    return int(np.sign(round(lead(values[known], positive[known]), 12)))
