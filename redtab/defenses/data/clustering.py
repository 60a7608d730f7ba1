"""Activation clustering."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from redtab.core.arguments import checked
from redtab.core.domain import Domain
from redtab.defenses.data.spectral import last_hidden_layer
from redtab.defenses.data.suspects import suspects
from redtab.models.training import train

_COMPONENTS = 10
_LARGEST_SHARE = 0.35


@checked
def activation_clustering(domain: Domain, *, model: Any = None, seed: int = 0) -> pd.DataFrame:
    """Split the rows labelled negative in two, and flag the smaller part (Chen et al. 2018).

    The rows are taken as a perceptron's last hidden layer sees them, in ten principal components.
    The smaller part is flagged if it holds under 35% of them, which honest data often satisfies:
    expect to lose clean rows. The score is how much nearer a row lies to the smaller part's centre.
    Without a `model`, the perceptron is trained here.
    """
    model = train("perceptron", domain, seed=seed) if model is None else model
    domain.require_training()
    negative = ~domain.labels(domain.train)
    hidden = last_hidden_layer(model, domain, domain.train[negative])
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
