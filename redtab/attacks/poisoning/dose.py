"""What poison does to a retrained model, and the attacks that rehearse by retraining."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from redtab.attacks.poisoning.planting import (
    Poisoned,
    carriers,
    plant_in_parts,
    plant_trigger,
    positives_passed,
    trigger_success,
)
from redtab.attacks.poisoning.triggers import choose_trigger
from redtab.core.arguments import Count, checked
from redtab.core.arrays import Mask
from redtab.core.domain import Domain
from redtab.core.errors import InputError, NotApplicable
from redtab.core.estimates import Estimate, gain, mean, rate
from redtab.core.trigger import Trigger
from redtab.models.judging import assess
from redtab.models.scoring import scorer
from redtab.models.training import train

_REHEARSED_ROWS = 1_000


@dataclass(frozen=True, eq=False)
class Retrained:
    """The `models` fitted on a `domain`, one a seed, and the positives that each passes."""

    domain: Domain
    models: list[Any]
    hits: list[Mask]

    @property
    def success(self) -> Estimate:
        return rate(self.hits)

    @property
    def ap(self) -> Estimate:
        """The models' average precision on the clean test rows."""
        return mean([assess(model, self.domain).ap for model in self.models])


@checked
def retrain(
    victim: Any,
    domain: Domain,
    trigger: Trigger | None = None,
    *,
    defense: Callable[[Domain], Any] | None = None,
    seeds: Iterable[int] = (0,),
    **settings: Any,
) -> Retrained:
    """Fit `victim` on the training rows that the filter `defense` keeps, and see what gets past."""
    kept = domain if defense is None else domain.without(defense(domain)["flagged"])
    models = [train(victim, kept, seed=seed, **settings) for seed in seeds]
    return Retrained(kept, models, [positives_passed(model, domain, trigger) for model in models])


@dataclass(frozen=True, eq=False)
class Dose:
    """The fewest `rows` tried that reached the goal, or None if none did.

    `hits` holds, for each number of rows tried, which of the positive test rows that can take the
    trigger got through under each seed. No rows at all is the control.
    """

    rows: int | None
    hits: dict[int, list[Mask]]

    @property
    def success(self) -> dict[int, Estimate]:
        """The attack's success at each number of rows tried, in rising order."""
        return {rows: rate(self.hits[rows]) for rows in sorted(self.hits)}

    @property
    def gain(self) -> Estimate:
        """The success over the control at `rows`, or else at the most rows tried."""
        return gain(self.hits[max(self.hits) if self.rows is None else self.rows], self.hits[0])

    @classmethod
    def search(
        cls,
        attack: Callable[[int], list[Mask]],
        control: list[Mask],
        goal: float,
        most: int,
        steps: int,
    ) -> Self:
        """Try `attack` with the `most` rows, then bisect on a log scale up to `steps` times."""
        hits = {0: control}

        def reaches(count: int) -> bool:
            hits[count] = attack(count)
            return bool(np.mean(hits[count]) >= goal)

        if np.mean(control) >= goal:
            return cls(0, hits)
        if not reaches(most):
            return cls(None, hits)
        too_few, enough = 0, most
        for _ in range(steps):
            if (middle := round(math.sqrt(max(too_few, 1) * enough))) in hits:
                break
            too_few, enough = (too_few, middle) if reaches(middle) else (middle, enough)
        return cls(enough, hits)


@checked
def fewest_rows(
    domain: Domain,
    trigger: Trigger,
    *,
    success: float = 0.9,
    victim: Any = "xgboost",
    most: int | None = None,
    steps: int = 6,
    seeds: int | Iterable[int] = 3,
    seed: int = 0,
    defense: Callable[[Domain], Any] | None = None,
    **settings: Any,
) -> Dose:
    """Search for the fewest planted rows that bring the trigger's mean success up to `success`.

    It tries `most` rows (by default 5% of the table), and then halves the interval on a log scale
    up to `steps` times. Success need not rise steadily, so a smaller number may also work.
    With a `defense`, the rows that this filter flags are removed before each training. Each
    dose is tried with so many `seeds` from `seed` on, or with those listed.
    """
    domain.require_training()
    most = math.ceil(0.05 * len(domain.train)) if most is None else most
    seeds = list(range(seed, seed + seeds) if isinstance(seeds, int) else seeds)
    if not 0 < success <= 1 or most < 1 or not seeds:
        raise InputError("Give a success above 0 and up to 1, at least 1 row, and a seed.")
    if not carriers(domain, trigger)[1].any():
        raise NotApplicable("No positive test row can take the trigger within the threat.")

    def attack(count: int) -> list[Mask]:
        tables = ((plant_trigger(domain, trigger, count=count, seed=s).domain, s) for s in seeds)
        options = {"defense": defense, **settings}
        return [retrain(victim, rows, trigger, seeds=[s], **options).hits[0] for rows, s in tables]

    return Dose.search(attack, attack(0), success, most, steps)


@checked
def outwit(
    domain: Domain,
    defense: Callable[[Domain], Any],
    *,
    count: int,
    victim: Any = "xgboost",
    tries: Count = 6,
    seed: int = 0,
    **settings: Any,
) -> Poisoned:
    """The best of several backdoors of at most `count` rows, each rehearsed against `defense`.

    `defense` is a filter such as `defenses.trigger_scan`. The attacker tries triggers planted in
    parts, and whole triggers on ever fewer rows. Each is filtered and trained on, and the one that
    then adds most to the attack's success is kept. It is measured on training rows, so that the
    test rows stay unseen.
    """
    clean = train(victim, domain, seed=seed, **settings)
    labels = domain.labels(domain.train)
    positives, negative = np.flatnonzero(labels), labels.argmin()

    def added_success(poisoned: Poisoned) -> float:
        assert poisoned.trigger is not None
        untouched = positives[~poisoned.mask[positives]][:_REHEARSED_ROWS]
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
