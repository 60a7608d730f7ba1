"""The black-box search, through a model's answers alone. All rows advance in shared batches."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from redtab.attacks.evasion.gaussian_process import GaussianProcess
from redtab.attacks.evasion.progress import ROUNDING, Progress, first_per_row
from redtab.attacks.evasion.proposals import Proposals
from redtab.attacks.evasion.space import batches
from redtab.core.arrays import Floats, Ints, Mask, same
from redtab.core.threads import one_blas_thread
from redtab.solver import compiled

Strategy = Literal["auto", "ice", "random"]
_ROUNDS = 100
_FEWEST_PER_ROUND = 3
_CELLS_PER_BATCH = 200_000
_ICE_POINTS = 4
_PROPOSALS_PER_QUERY = 8


class BlackBox:
    """A random local search for `rows`, each of which may spend `queries` in all.

    With decisions alone, a row walks among the points that flip it, and never to a dearer one.
    With `scores`, it also keeps a *current* point, cheaper than its best, and anneals that point
    towards flipping. Its `stride`, the share of cost that it tries to save, grows with success.
    """

    def __init__(self, progress: Progress, rows: Ints, queries: int, scores: bool, seed: int):
        self.progress, self.space, self.rows = progress, progress.space, rows
        self.queries, self.scores = queries, scores
        self.rng = np.random.default_rng(seed)
        self.draw = Proposals(self.space, self.rng)
        self.process = GaussianProcess() if scores and self.space.norm == "linf" else None
        self.current = self.draw.own.copy()
        self.distance = np.full(len(self.space), np.inf)
        self.stride = np.full(len(self.space), 0.5)
        self.deadline = compiled.now() + progress.seconds[rows].clip(0).sum()

    def run(self, strategy: Strategy) -> None:
        self._try_blanks(0.2 * self.queries)
        if strategy == "ice":
            self._follow_ice_curves(self.queries)
        elif strategy == "auto" and self.scores and self.space.norm != "linf":
            self._follow_ice_curves(0.2 * self.queries)
        if strategy != "ice":
            width = max(_FEWEST_PER_ROUND, round(self.queries / _ROUNDS))
            # Invalid proposals are free, so some rounds spend less than their share.
            for _ in range(2 * self.queries // width + 1):
                for batch in self._batches(self._active(self.queries), width):
                    self._step(batch)
        if compiled.now() > self.deadline:
            self.progress.seconds[self._active(self.queries)] = 0

    def _active(self, queries: float) -> Ints:
        spending = self.progress.queries[self.rows] < queries
        return self.rows[spending & self.draw.free[self.rows].any(axis=1)]

    def _batches(self, rows: Ints, width: int) -> Iterator[Ints]:
        for part in batches(len(rows), width * self.space.original.shape[1], _CELLS_PER_BATCH):
            if compiled.now() <= self.deadline:
                yield np.repeat(rows[part], width)

    def _try(self, rows: Ints, points: Floats, wanted: Mask, queries: float) -> tuple[Floats, Mask]:
        """Ask about the wanted points that are valid, until a row has spent `queries`.

        The other points get a distance of NaN.
        """
        space, progress = self.space, self.progress
        records, costs = space.records(rows, points), space.cost(rows, points)
        wanted = wanted & (costs > 0) & (costs <= progress.budget * (1 + ROUNDING))
        asked = np.flatnonzero(wanted & space.valid(rows, records))
        turn = np.arange(len(asked)) - np.searchsorted(rows[asked], rows[asked])
        asked = asked[progress.queries[rows[asked]] + turn < queries]
        distance, flips = np.full(len(rows), np.nan), np.zeros(len(rows), dtype=bool)
        if len(asked):
            distance[asked], flips[asked] = progress.ask(rows[asked], points[asked], records[asked])
            np.add.at(progress.queries, rows[asked], 1)
        if self.process:
            known = ~np.isnan(distance)
            shifts = self.draw.shifts(rows[known], points[known])
            self.process.remember(rows[known], shifts, distance[known])
        return distance, flips

    def _step(self, rows: Ints) -> None:
        draw, progress = self.draw, self.progress
        before, points = progress.cost.copy(), draw.own[rows]
        found = np.isfinite(before[rows])
        if found.any():
            points[found] = self._most_promising(rows[found])
        if not found.all():
            climbs = ~found & np.isfinite(self.distance[rows]) & draw.chance(0.6, len(rows))
            points[~found] = draw.explore(rows[~found], progress.budget)
            points[climbs] = draw.redraw(rows[climbs], self.current[rows[climbs]], progress.budget)
        costs = self.space.cost(rows, points)
        wanted = costs <= before[rows] * (1 + ROUNDING)
        for known in (self.current[rows], progress.point[rows]):
            wanted &= ~same(points, known).all(axis=1)
        distance, flips = self._try(rows, points, wanted, self.queries)
        each = np.unique(rows)
        gained = progress.cost[each] < before[each] * (1 - ROUNDING)
        shortest = 0.02 if self.space.norm == "linf" and not self.scores else 0.2
        self.stride[each] = np.clip(self.stride[each] * np.where(gained, 1.5, 0.8), shortest, 0.7)
        if self.scores:
            # A current point loses its lead bit by bit, so that the search leaves dead ends.
            self.distance[each] += np.where(gained, np.inf, 0.1 * progress.start[each])
            cheaper = costs < progress.cost[rows] * (1 - ROUNDING)
            useful = np.flatnonzero(cheaper & ~flips & ~np.isnan(distance))
            nearest = useful[first_per_row(rows[useful], distance[useful])]
            nearest = nearest[distance[nearest] <= self.distance[rows[nearest]]]
            self.current[rows[nearest]] = points[nearest]
            self.distance[rows[nearest]] = distance[nearest]

    def _most_promising(self, rows: Ints) -> Floats:
        if not self.process:
            return self._refine(rows)
        rows, radii = np.repeat(rows, _PROPOSALS_PER_QUERY), self.progress.cost
        points = self._refine(rows)
        shifts = self.draw.shifts(rows, points)
        size = np.abs(shifts).max(axis=1) / radii[rows]
        with one_blas_thread():
            distance = self.process.lower_confidence_bound(rows, shifts, radii)
        guess = distance + np.log(np.where(size > 0, size, np.inf))
        choice = guess.reshape(-1, _PROPOSALS_PER_QUERY).argmin(axis=1)
        return np.asarray(points[np.arange(len(choice)) * _PROPOSALS_PER_QUERY + choice])

    def _refine(self, rows: Ints) -> Floats:
        """Variations on each row's current or best point, at no more than the best cost."""
        draw, rng, count, cost = self.draw, self.rng, len(rows), self.progress.cost[rows]
        cube = self.space.norm == "linf"
        anneals = np.isfinite(self.distance[rows]) & draw.chance(0.9 if cube else 0.5, count)
        base = np.where(anneals[:, None], self.current[rows], self.progress.point[rows])
        saving = np.where(anneals, 0.05, self.stride[rows] * rng.random(count))
        if not self.scores:
            saving *= draw.chance(0.5, count)
        leaps = draw.chance(0.3 if self.scores else 0.1, count)
        saving = np.where(leaps, rng.uniform(0, 0.8 if self.scores else 0.6, count), saving)
        if not cube:
            return draw.within_sum(rows, base, cost * (1 - saving))
        only_shrinks = ~anneals & (saving > 0) & draw.chance(0.25, count)
        changes = rng.geometric(0.3 if self.scores else 0.5, count) * ~only_shrinks
        return draw.within_cube(rows, base, cost * (1 - saving), changes)

    def _try_blanks(self, queries: float) -> None:
        """Leave each cell blank on its own, which a walk in small steps would rarely try."""
        draw, blanks = self.draw, self.space.blanks
        options = [(v, b) for v in np.flatnonzero(draw.may_blank.any(axis=0)) for b in blanks[v]]
        if options:
            variables, values = map(np.array, zip(*options, strict=True))
            width = min(len(options), int(queries) + 1)
            for rows in self._batches(self._active(queries), width):
                turn = self.rng.permutation(len(options))[np.arange(len(rows)) % width]
                points = draw.own[rows]
                points[np.arange(len(rows)), variables[turn]] = values[turn]
                self._try(rows, points, draw.may_blank[rows, variables[turn]], queries)

    def _follow_ice_curves(self, queries: float) -> None:
        """Probe each variable on its own, take the best step for its cost, and repeat."""
        draw, space, progress = self.draw, self.space, self.progress
        point, left = draw.own.copy(), progress.start.copy()
        # In a wide table, a row cannot pay for most probes. Some of those that it can are invalid.
        width = min(space.chosen * _ICE_POINTS, max(2 * int(queries), _FEWEST_PER_ROUND))
        for _ in range(_ROUNDS):
            active = self._active(queries)
            for rows in self._batches(active[np.isinf(progress.cost[active])], width):
                # Every variable gets one probe before any gets a second.
                lap, turn = np.divmod(np.arange(len(rows)) % width, space.chosen)
                probed = np.arange(space.chosen) == self.rng.permutation(space.chosen)[turn, None]
                ends = np.where(lap[:, None] == 1, draw.low[rows], draw.high[rows])
                at_end = draw.graded[rows] & np.isin(lap, (1, 2))[:, None]
                wanted = np.where(probed, np.where(at_end, ends, draw.targets(rows)), point[rows])
                probes = draw.points(rows, draw.shifts(rows, wanted), wanted)
                extra = space.cost(rows, probes) - space.cost(rows, point[rows])
                fresh = np.asarray(~same(probes, point[rows]).all(axis=1))
                distance, _ = self._try(rows, probes, fresh, queries)
                merit = (left[rows] - distance) / (np.maximum(extra, 0) + 1e-12)
                better = np.flatnonzero(merit > 0)
                step = better[first_per_row(rows[better], -merit[better])]
                point[rows[step]], left[rows[step]] = probes[step], distance[step]
