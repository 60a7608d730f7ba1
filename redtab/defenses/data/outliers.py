"""Filters for rows that stand out among those labelled negative, by activations or by score."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from redtab.core.arguments import checked
from redtab.core.arrays import Floats, Mask
from redtab.core.domain import Domain
from redtab.core.errors import InputError, NotApplicable
from redtab.defenses.data.suspects import flag_highest, suspects
from redtab.models.scoring import scorer
from redtab.models.training import train

_COMPONENTS = 10
_LARGEST_SHARE = 0.35


@checked
def spectral_signature(
    domain: Domain, *, remove: int, direction: int = 1, model: Any = None, seed: int = 0
) -> pd.DataFrame:
    """Flag the rows labelled negative that lie furthest along one singular direction.

    The rows are taken as a perceptron's last hidden layer sees them (Tran et al. 2018), and
    `direction` 1 is the top singular vector. Without a `model`, the perceptron is trained here.
    """
    negative, hidden = _last_hidden_layer(model, domain, seed)
    if not 1 <= direction <= hidden.shape[1]:
        raise InputError(f"The direction must lie within 1 to {hidden.shape[1]}, not {direction}.")
    centred = hidden - hidden.mean(axis=0)
    _, vectors = np.linalg.eigh(centred.T @ centred)
    scores = np.full(len(negative), np.nan)
    scores[negative] = (centred @ vectors[:, -direction]) ** 2
    return flag_highest(domain.train, scores, remove)


@checked
def activation_clustering(domain: Domain, *, model: Any = None, seed: int = 0) -> pd.DataFrame:
    """Split the rows labelled negative in two, and flag the smaller part (Chen et al. 2018).

    The rows are taken as a perceptron's last hidden layer sees them, in ten principal components.
    The smaller part is flagged if it holds under 35% of them, which honest data often satisfies:
    expect to lose clean rows. The score is how much nearer a row lies to the smaller part's centre.
    Without a `model`, the perceptron is trained here.
    """
    negative, hidden = _last_hidden_layer(model, domain, seed)
    scores = np.where(negative, 0.0, np.nan)
    if np.ptp(hidden, axis=0).any():
        # Threads would add up the centres in an order of their own.
        with threadpool_limits(1):
            reduced = PCA(min(_COMPONENTS, *hidden.shape), random_state=seed).fit_transform(hidden)
            distances = KMeans(2, n_init=3, random_state=seed).fit_transform(reduced)
        lead = distances[:, 0] - distances[:, 1]
        scores[negative] = lead if (lead > 0).mean() < 0.5 else -lead
    smaller = scores > 0
    return suspects(domain.train, scores, smaller & (smaller[negative].mean() < _LARGEST_SHARE))


@checked
def out_of_fold(
    domain: Domain,
    *,
    remove: int,
    victim: Any = "forest",
    folds: int = 5,
    seed: int = 0,
    **settings: Any,
) -> pd.DataFrame:
    """Flag the rows labelled negative that models trained without them score highest.

    `victim` and `settings` are as in `models.train`.
    """
    domain.require_training()
    rows, positive = domain.train, domain.labels(domain.train)
    smaller_class = int(min(positive.sum(), (~positive).sum()))
    if not 2 <= folds <= smaller_class:
        raise InputError(f"Cannot make {folds} folds: the smaller class has {smaller_class} rows.")
    scores = np.empty(len(rows))
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    for seen, held_out in splitter.split(scores, positive):
        model = train(victim, domain.with_train(rows.iloc[seen]), seed=seed, **settings)
        scores[held_out] = scorer(model, domain)(rows.iloc[held_out])
    return flag_highest(rows, np.where(positive, np.nan, scores), remove)


def _last_hidden_layer(model: Any, domain: Domain, seed: int) -> tuple[Mask, Floats]:
    """The rows labelled negative, and their activations that feed a ReLU perceptron's output."""
    domain.require_training()
    score = scorer(train("perceptron", domain, seed=seed) if model is None else model, domain)
    negative = ~domain.labels(domain.train)
    network, layer = score.model, score.prepare(domain.train[negative])
    if isinstance(network, Pipeline):
        network, layer = network[-1], network[:-1].transform(layer) if len(network) > 1 else layer
    if not isinstance(network, MLPClassifier) or network.activation != "relu":
        raise NotApplicable("This filter reads the hidden layer of a ReLU perceptron.")
    for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
        layer = np.maximum(np.asarray(layer @ weights) + bias, 0)
    return negative, np.asarray(layer, dtype=np.float64)
