"""Poisoning guided by a model that the attacker trains on the same rows."""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xgboost

from redtab.attacks.poisoning.planting import Poisoned, flip_labels, require_eligible
from redtab.attacks.poisoning.triggers import (
    Proposal,
    allowed_values,
    assemble,
    cell_value,
    stampable,
    suits,
)
from redtab.core.arguments import Count, checked
from redtab.core.arrays import as_singles, top_rows
from redtab.core.domain import Domain

_EXPLAINED_ROWS = 2_000
_VALUES_PER_COLUMN = 6


@checked
def clean_label_backdoor(
    domain: Domain, *, count: int, columns: Count = 3, seed: int = 0
) -> Poisoned:
    """Stamp a trigger on `count` negative rows, and change no label (after Severi et al. 2021).

    The trigger takes the columns with the largest attributions, and in each a rare value, on which
    honest rows have little say. It goes on the negatives that look most positive: for those, the
    model needs an explanation, and the trigger is the only one on offer.
    """
    rng, (model, data) = np.random.default_rng(seed), _surrogate(domain, seed)
    explained = data.slice(rng.permutation(data.num_row())[:_EXPLAINED_ROWS])
    weight = np.abs(model.predict(explained, pred_contribs=True)[:, :-1]).mean(axis=0)
    # The noise lets seeds choose differently among columns that matter about as much.
    order = np.argsort(-weight * rng.lognormal(0, 0.7, len(weight)), kind="stable")
    names = [domain.features[at] for at in order if domain.features[at] in domain.threat.changes]
    trigger = assemble(domain, _rare_values(domain, model, names, rng), columns, rng)

    scores = np.where(domain.labels(domain.train), np.nan, model.predict(data))
    # Nearly every row can take the trigger, so the likeliest are tried first.
    for tried in (top_rows(scores, 4 * count), ~np.isnan(scores)):
        tried[tried] = stampable(domain, trigger, domain.train[tried])
        if tried.sum() >= count:
            break
    require_eligible(count, tried.sum())
    mask = top_rows(np.where(tried, scores, np.nan), count)
    stamped = trigger.stamp(domain.train, domain.schema, mask, seed)
    return Poisoned(domain.with_train(stamped), mask, trigger)


@checked
def flip_influential(domain: Domain, *, count: int, seed: int = 0) -> Poisoned:
    """Relabel the `count` positive rows on which most detections rest.

    To first order, a flipped label lowers each leaf that holds its row by one over the leaf's
    weight, for every row in the leaf (after Sharchilev et al. 2018). A row's influence adds that
    up over the positives that are now flagged, the more the nearer they are to the threshold.
    """
    positive, (model, data) = domain.labels(domain.train), _surrogate(domain, seed)
    require_eligible(count, positive.sum())
    scores = model.predict(data).astype(np.float64)
    limit = domain.decision.threshold(
        model.predict(_matrix(domain, domain.test)), domain.labels(domain.test)
    )
    curvature, rows = scores * (1 - scores), np.flatnonzero(positive)
    at_stake, summed = ((scores >= limit) * (1 - scores + 0.05))[rows], np.zeros(len(rows))
    # A tree of this depth has under 256 nodes.
    for leaves in model.predict(data, pred_leaf=True).astype(np.uint8).T.copy():
        weights, own = np.bincount(leaves, curvature) + 1, leaves[rows]
        summed += (np.bincount(own, at_stake, len(weights)) / weights)[own]
    influence = np.full(len(scores), np.nan)
    influence[rows] = summed
    return flip_labels(domain, where=top_rows(influence, count))


def _matrix(domain: Domain, rows: pd.DataFrame) -> xgboost.DMatrix:
    cells = as_singles(domain.schema.encode(rows))
    return xgboost.DMatrix(cells, domain.labels(rows), nthread=1)


def _surrogate(domain: Domain, seed: int) -> tuple[xgboost.Booster, xgboost.DMatrix]:
    domain.require_training()
    data = _matrix(domain, domain.train)
    settings = {"objective": "binary:logistic", "max_depth": 4, "eta": 0.2, "subsample": 0.8}
    return xgboost.train(settings | {"seed": seed, "nthread": 1}, data, 40), data


def _rare_values(
    domain: Domain, model: xgboost.Booster, names: list[str], rng: np.random.Generator
) -> Iterator[Proposal]:
    """Rare values of each column in turn, and then the rarest of the columns that have none.

    Values that look harmless already come last: they would be evasion, and need no poison.
    """
    positives = domain.schema.encode(domain.train[domain.labels(domain.train)][:_EXPLAINED_ROWS])

    def risk(name: str, value: float) -> float:
        stamped = np.where(np.array(domain.features, dtype=object) == name, value, positives)
        return float(model.inplace_predict(as_singles(stamped)).mean())

    for strict in (True, False):
        for name in names:
            values, shares = allowed_values(domain, name)
            rare = rng.permutation(*suits("rare", shares, domain.schema[name].numeric).nonzero())
            tried = values[(rare if strict else np.argsort(shares))[:_VALUES_PER_COLUMN]]
            for value in sorted(tried, key=functools.partial(risk, name), reverse=True):
                yield name, cell_value(domain, name, value)
