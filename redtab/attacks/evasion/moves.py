"""Points within the threat, in a form in which all columns can be treated alike."""

import numpy as np

from redtab.attacks.evasion.space import Space
from redtab.core.arrays import Floats, Ints, Mask, same

_TRAINING_SAMPLE = 2_000
_BLANK_TARGETS = 0.15


class Moves:
    """Converts between points and *shifts*: the signed L1 cost of each chosen variable's change.

    A category, or a cell to be filled in or left blank, takes its value from a target once its
    shift pays for it. `up` and `down` are the largest shifts, and `smallest` is the least that
    changes anything.
    """

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self.space, self.rng, chosen = space, rng, slice(space.chosen)
        self.own, self.graded = space.own[:, chosen], space.is_amount[:, chosen]
        self.grids, self.weight = space.grids[chosen], space.weight[chosen]
        self.per_cost = space.unit[chosen] / self.weight
        free = (space.low <= space.high)[:, chosen]
        self.low, self.high = (np.where(free, e[:, chosen], 0.0) for e in (space.low, space.high))
        start = np.where(self.graded, self.own, self.low)
        down = (start - self.low) / self.per_cost
        up = np.where(self.graded, (self.high - start) / self.per_cost, self.weight)
        self.down, self.up = (np.clip(most, 0, 1e100) * free for most in (down, up))
        self._movable, self.may_blank = self.down + self.up > 0, space.may_blank[:, chosen]
        self.up = np.where(self.may_blank & ~self._movable, self.weight, self.up)
        self.free: Mask = self._movable | self.may_blank
        steps = np.array([0 if g.decimals is None else 10.0**-g.decimals for g in self.grids])
        self.smallest = np.where(self.graded, steps / self.per_cost, self.weight)
        train = space.domain.reference
        sample = train.iloc[rng.choice(len(train), min(len(train), _TRAINING_SAMPLE), False)]
        self._seen = np.column_stack([c.encode(sample[c.name]) for c in space.columns[chosen]])
        variable = {column.name: v for v, column in enumerate(space.columns[chosen])}
        groups = ([variable[n] for n in group if n in variable] for group in space.schema.one_hot)
        self._groups = [group for group in groups if len(group) > 1]
        self._alike = {grid: np.array([g == grid for g in self.grids]) for grid in set(self.grids)}

    def shifts(self, rows: Ints, points: Floats) -> Floats:
        own = self.own[rows]
        flat = ~same(points, own) * self.weight
        graded = self.graded[rows] & ~self.space.is_blank(slice(self.space.chosen), points)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(graded, (points - own) / self.per_cost, flat)

    def points(self, rows: Ints, shifts: Floats, targets: Floats) -> Floats:
        """The allowed points that go as far as `shifts`, and no further."""
        points, (moved, variable) = self.own[rows], np.nonzero(shifts)
        cells = rows[moved], variable
        own, graded, shift = self.own[cells], self.graded[cells], shifts[moved, variable]
        onward = own + shift * self.per_cost[variable] * (1 + 1e-12)
        wanted = np.where(graded, onward, targets[moved, variable])
        values = np.clip(wanted, self.low[cells], self.high[cells])
        for grid, variables in self._alike.items():
            part = variables[variable]
            above, below = grid.inside(values[part], values[part])
            values[part] = np.where(values[part] > own[part], below, above)
        with np.errstate(invalid="ignore", over="ignore"):
            on_the_way = (values - own) * (wanted - values) >= 0
        paid = np.abs(shift) >= self.weight[variable] * (1 - 1e-9)
        moves = np.where(graded, on_the_way, paid) & self._movable[cells] & ~np.isnan(values)
        target = targets[moved, variable]
        blanks = paid & self.may_blank[cells] & self.space.is_blank(variable, target)
        points[moved, variable] = np.where(blanks, target, np.where(moves, values, own))
        for group in self._groups:
            points[:, group] = self._with_one_flag(rows, points[:, group], group)
        return points

    def _with_one_flag(self, rows: Ints, flags: Floats, group: list[int]) -> Floats:
        """A one-hot group with one flag set, preferably a new one, or else as it was."""
        own, columns = self.own[rows][:, group], [self.space.columns[v] for v in group]
        on, off = (
            np.array([c.levels.index(flag) if flag in c.levels else flag for c in columns])
            for flag in (1, 0)
        )
        preference = (flags == on) * (1.0 + (own != on)) + self.rng.random(flags.shape)
        mended = np.where(preference == preference.max(axis=1, keepdims=True), on, off)
        allowed = (mended >= self.low[rows][:, group]) & (mended <= self.high[rows][:, group])
        allowed &= self.free[rows][:, group]
        for position, v in enumerate(group):
            if v in self.space.levels:
                allowed[:, position] &= np.isin(mended[:, position], self.space.levels[v])
        usable = ~same(flags, own).all(axis=1) & (allowed | (mended == own)).all(axis=1)
        return np.where(usable[:, None], mended, own)

    def targets(self, rows: Ints) -> Floats:
        """Allowed values: those of random training rows, and some levels and blanks at random."""
        values = self._seen[self.rng.integers(len(self._seen), size=len(rows))]
        for v, levels in self.space.levels.items():
            if len(levels):
                redrawn = ~np.isin(values[:, v], levels) | (values[:, v] == self.own[rows, v])
                redrawn |= self.rng.random(len(rows)) < 0.3
                values[redrawn, v] = self.rng.choice(levels, int(redrawn.sum()))
        values[np.isnan(values)] = 0.0
        values = np.clip(values, self.low[rows], self.high[rows])
        for v in np.flatnonzero(self.may_blank.any(axis=0)).tolist():
            blank = self.may_blank[rows, v] & (self.rng.random(len(rows)) < _BLANK_TARGETS)
            values[blank, v] = self.rng.choice(self.space.blanks[v], int(blank.sum()))
        return np.asarray(values)

    def signed(self, rows: Ints, sizes: Floats, up: Mask | None = None) -> Floats:
        """Shifts of these sizes, `up` or down (by default at random) where both ways are open."""
        most_up, most_down = self.up[rows], self.down[rows]
        rises = self.rng.random(most_up.shape) < 0.5 if up is None else up
        rises = (rises & (most_up > 0)) | (most_down == 0)
        return np.asarray(
            np.where(rises, np.minimum(sizes, most_up), -np.minimum(sizes, most_down))
        )
