"""The best that any search has done for each row so far."""

import numpy as np

from redtab.attacks.evasion.space import Space
from redtab.core.arrays import Floats, Ints

# Costs that differ by less than this share are equal but for rounding.
ROUNDING = 1e-10


class Progress:
    """Each row's cheapest `point` that flips the model, its `cost`, and a proved lower `bound`.

    `seconds` is the time that each row has left. Points that cost over `budget` are ignored.
    `start` is how far each row's own answer lies from the threshold, and `scores` are the real
    model's, if it is at hand.
    """

    def __init__(self, space: Space, seconds: float, budget: float) -> None:
        self.space, self.limit, self.budget = space, seconds, budget
        self.scores: Floats | None = None
        self.start = np.zeros(len(space))
        self.point = space.own.copy()
        self.cost = np.full(len(space), np.inf)
        self.bound = np.zeros(len(space))
        self.queries = np.zeros(len(space), dtype=np.int64)
        self.seconds = np.full(len(space), float(seconds))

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
