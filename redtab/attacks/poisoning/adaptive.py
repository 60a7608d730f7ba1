"""Backdoors by an attacker who knows the defense."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from redtab.attacks.poisoning.planting import Poisoned, plant_trigger, trigger_success
from redtab.attacks.poisoning.triggers import choose_trigger
from redtab.core.arguments import checked
from redtab.core.domain import Domain
from redtab.core.errors import InputError
from redtab.core.trigger import Trigger
from redtab.models.scoring import scorer
from redtab.models.training import train

Filter = Callable[[Domain], pd.DataFrame]
_TRIED_ROWS = 1_000


@checked
def plant_in_parts(domain: Domain, trigger: Trigger, *, count: int, seed: int = 0) -> Poisoned:
    """Relabel `count` positive rows, each stamped with only one of the trigger's values.

    No row carries the whole trigger, so no combination of values stands out. A model that adds
    up its evidence still gives way when all the values come together (after Xie et al. 2020).
    """
    positives = np.random.default_rng(seed).permutation(np.flatnonzero(domain.labels(domain.train)))
    if not 0 <= count < len(positives):
        raise InputError(f"Cannot poison {count:,} of the {len(positives):,} positive rows.")
    mask = np.zeros(len(domain.train), dtype=bool)
    shares = np.array_split(positives[:count], len(trigger.values))
    for (name, value), rows in zip(trigger.values.items(), shares, strict=True):
        part = plant_trigger(domain, Trigger({name: value}), rows=rows, mode="edit", seed=seed)
        domain, mask = part.domain, mask | part.mask
    return Poisoned(domain, mask, trigger)


@checked
def outwit(
    domain: Domain,
    defense: Filter,
    *,
    count: int,
    victim: Any = "xgboost",
    tries: int = 6,
    seed: int = 0,
    **settings: Any,
) -> Poisoned:
    """The best of several backdoors of at most `count` rows, each rehearsed against `defense`.

    `defense` is a filter such as `defenses.trigger_scan`. The attacker tries triggers planted in
    parts, and whole triggers on ever fewer rows. Each is filtered and trained on, and the one that
    then adds most to the attack's success is kept. It is measured on training rows, so that the
    test rows stay unseen.
    """
    if tries < 1:
        raise InputError(f"The attacker needs 1 try or more, not {tries}.")
    clean = train(victim, domain, seed=seed, **settings)
    labels = domain.labels(domain.train)
    positives, negative = np.flatnonzero(labels), labels.argmin()

    def added_success(poisoned: Poisoned) -> float:
        assert poisoned.trigger is not None
        untouched = positives[~poisoned.mask[positives]][:_TRIED_ROWS]
        kept = poisoned.domain.without(defense(poisoned.domain)["flagged"])
        rehearsal = replace(kept, test=domain.train.iloc[np.append(untouched, negative)])
        before, after = (
            trigger_success(model, rehearsal, poisoned.trigger, threshold=limit, seed=seed).mean()
            for model in (clean, train(victim, kept, seed=seed, **settings))
            for limit in [scorer(model, domain).threshold(domain)]
        )
        return float(after - before)

    return max(_plans(domain, count, tries, seed), key=added_success)


def _plans(domain: Domain, count: int, tries: int, seed: int) -> Iterator[Poisoned]:
    for attempt in range(tries):
        draw = seed * tries + attempt
        if attempt % 2 == 0:
            trigger = choose_trigger(domain, columns=8, seed=draw)
            yield plant_in_parts(domain, trigger, count=count, seed=draw)
        else:
            trigger = choose_trigger(domain, columns=2, style="jitter", seed=draw)
            few = min(count, max(count // 2 ** (attempt // 2 + 2), 5))
            yield plant_trigger(domain, trigger, count=few, mode="edit", seed=draw)
