"""How few poisoned rows a backdoor needs."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from redtab.attacks.poisoning.planting import carriers, carriers_passed, plant_trigger
from redtab.core.arguments import checked
from redtab.core.arrays import Mask
from redtab.core.domain import Domain
from redtab.core.errors import InputError, NotApplicable
from redtab.core.estimates import Estimate, gain, rate
from redtab.core.trigger import Trigger
from redtab.models.training import train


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
    hits: dict[int, list[Mask]] = {}

    def attack(count: int, seed: int) -> Mask:
        rows = plant_trigger(domain, trigger, count=count, seed=seed).domain if count else domain
        if defense is not None:
            rows = rows.without(defense(rows)["flagged"])
        return carriers_passed(train(victim, rows, seed=seed, **settings), domain, trigger)

    def reaches(count: int) -> bool:
        hits[count] = list(map(functools.partial(attack, count), seeds))
        return bool(np.mean(hits[count]) >= success)

    if reaches(0):
        return Dose(0, hits)
    if not reaches(most):
        return Dose(None, hits)
    too_few, enough = 0, most
    for _ in range(steps):
        if (middle := round(math.sqrt(max(too_few, 1) * enough))) in hits:
            break
        too_few, enough = (too_few, middle) if reaches(middle) else (middle, enough)
    return Dose(enough, hits)
