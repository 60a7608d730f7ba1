"""The spectral signature filter."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline

from redtab.core.arguments import checked
from redtab.core.arrays import Floats
from redtab.core.domain import Domain
from redtab.core.errors import InputError, NotApplicable
from redtab.defenses.data.suspects import flag_highest
from redtab.models.scoring import scorer
from redtab.models.training import train


@checked
def spectral_signature(
    domain: Domain, *, remove: int, direction: int = 1, model: Any = None, seed: int = 0
) -> pd.DataFrame:
    """Flag the rows labelled negative that lie furthest along one singular direction.

    The rows are taken as a perceptron's last hidden layer sees them (Tran et al. 2018), and
    `direction` 1 is the top singular vector. Without a `model`, the perceptron is trained here.
    """
    model = train("perceptron", domain, seed=seed) if model is None else model
    domain.require_training()
    negative = ~domain.labels(domain.train)
    hidden = last_hidden_layer(model, domain, domain.train[negative])
    if not 1 <= direction <= hidden.shape[1]:
        raise InputError(f"The direction must lie within 1 to {hidden.shape[1]}, not {direction}.")
    centred = hidden - hidden.mean(axis=0)
    _, vectors = np.linalg.eigh(centred.T @ centred)
    scores = np.full(len(negative), np.nan)
    scores[negative] = (centred @ vectors[:, -direction]) ** 2
    return flag_highest(domain.train, scores, remove)


def last_hidden_layer(model: Any, domain: Domain, rows: pd.DataFrame) -> Floats:
    """The activations that feed the output of a ReLU perceptron, bare or ending a pipeline."""
    score = scorer(model, domain)
    network, layer = score.model, score.prepare(rows)
    if isinstance(network, Pipeline):
        network, layer = network[-1], network[:-1].transform(layer) if len(network) > 1 else layer
    if not isinstance(network, MLPClassifier) or network.activation != "relu":
        raise NotApplicable("This filter reads the hidden layer of a ReLU perceptron.")
    for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
        layer = np.maximum(np.asarray(layer @ weights) + bias, 0)
    return np.asarray(layer, dtype=np.float64)
