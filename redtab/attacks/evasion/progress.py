"""The best that any search has done for each row so far."""

from dataclasses import dataclass

import numpy as np

from redtab.attacks.evasion.space import Space
from redtab.core.arrays import Floats, Ints

# Costs that differ by less than this share are equal but for rounding.
ROUNDING = 1e-10


@dataclass(eq=False)
class Progress:
    """Each row's cheapest `point` that flips the model, its `cost`, and a proved lower `bound`.

    `seconds` is what each row has left of `limit`. Points that cost over `budget` are ignored.
    `start` is how far each row's own answer lies from the threshold, and `scores` are the real
    model's, if it is at hand.
    """

    space: Space
    scores: Floats | None
    limit: float
    budget: float

    def __post_init__(self) -> None:
        self.start, self.bound = np.zeros((2, count := len(self.space)))
        self.point, self.cost = self.space.own.copy(), np.full(count, np.inf)
        self.queries, self.seconds = np.zeros(count, np.int64), np.full(count, float(self.limit))

    def offer(self, rows: Ints, points: Floats) -> None:
        """Keep any of these points that is at least as cheap as its row's best."""
        costs = self.space.cost(rows, points)
        best = first_per_row(rows, costs)
        best = best[costs[best] <= np.minimum(self.cost[rows[best]], self.budget) * (1 + ROUNDING)]
        self.point[rows[best]], self.cost[rows[best]] = points[best], costs[best]


def first_per_row(rows: Ints, keys: Floats) -> Ints:
    """For each distinct row, the position of its lowest key."""
    order = np.lexsort((keys, rows))
    return np.compress(np.diff(rows[order], prepend=-1) != 0, order)
