"""What poison does to a retrained model, and how few poisoned rows a backdoor needs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from redtab.attacks.poisoning.planting import carriers, plant_trigger, positives_passed
from redtab.core.arguments import checked
from redtab.core.arrays import Mask
from redtab.core.domain import Domain
from redtab.core.errors import InputError, NotApplicable
from redtab.core.estimates import Estimate, gain, mean, rate
from redtab.core.trigger import Trigger
from redtab.models.judging import assess
from redtab.models.training import train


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
