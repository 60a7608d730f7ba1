"""What rules, derived columns and one-hot groups say about whole boxes of records."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from redtab.attacks.evasion.boxes import Boxes
from redtab.attacks.evasion.intervals import Interval
from redtab.attacks.evasion.space import Space
from redtab.core.arrays import Floats, Mask
from redtab.core.errors import InputError
from redtab.core.expressions import Expression


class _Range(NamedTuple):
    """A column's amounts over some boxes. It may be missing or a code if `blank`, or `stay`."""

    low: Floats
    high: Floats
    blank: Mask
    stay: Mask


class Constraints:
    """The schema's joint constraints. None of its answers ever excludes a valid record."""

    def __init__(self, space: Space) -> None:
        self.space, self.schema = space, space.schema
        self.variable = {column.name: v for v, column in enumerate(space.columns)}
        self.derived = {n: f for n, f in self.schema.derived.items() if n in self.variable}
        named = [
            *((name, *formula.columns) for name, formula in self.derived.items()),
            *(rule.columns for rule in self.schema.rules),
            *self.schema.one_hot,
        ]
        # For each constraint, in the order of `broken`, the variables that bear on it.
        self.members = [self._with_inputs(names) for names in named]
        # Which rows break each rule and each group already.
        broke = [breaks(space.original) for _, breaks, _ in self.schema.constraints]
        self._excused = broke[: len(self.schema.rules)]
        self._excused_group = broke[len(broke) - len(self.schema.one_hot) :]

    def _with_inputs(self, names: Any) -> set[int]:
        found = {self.variable[name] for name in names if name in self.variable}
        for name in set(names).intersection(self.derived):
            found |= self._with_inputs(self.derived[name].columns)
        return found

    def tighten(self, boxes: Boxes, ceilings: Floats) -> Mask:
        """Shrink `boxes` in place, and say which may hold a valid record within their ceiling."""
        space = self.space
        involved = sorted(v for v in set().union(*self.members) if v < space.chosen)
        for v in involved:
            boxes.blank[:, v] *= space.weight[v] <= ceilings * (1 + 1e-9)
            if space.numeric[v] and space.norm != "l0":
                own, amount = space.own[boxes.row, v], space.is_amount[boxes.row, v]
                radius = ceilings * (1 + 1e-9) * space.unit[v] / space.weight[v]
                own, radius = np.where(amount, own, 0.0), np.where(amount, radius, np.inf)
                low, high = space.grids[v].inside(own - radius, own + radius)
                boxes.low[:, v] = np.maximum(boxes.low[:, v], low)
                boxes.high[:, v] = np.minimum(boxes.high[:, v], high)
        self._shave(boxes, involved)
        return np.asarray(~self.broken(boxes).any(axis=1))

    def _shave(self, boxes: Boxes, variables: list[int]) -> None:
        """Cut from both ends of each variable the longest stretch that breaks a constraint."""
        for v in variables:
            grid, own = self.space.grids[v], self.space.own[boxes.row, v]
            for sign, near, far in ((1.0, boxes.low, boxes.high), (-1.0, boxes.high, boxes.low)):
                live = np.flatnonzero(boxes.low[:, v] <= boxes.high[:, v])
                start, end = sign * near[live, v], sign * far[live, v]
                cut = start.copy()
                while len(live):
                    slices = boxes[live]
                    ends = np.sort([near[live, v], sign * cut], axis=0)
                    slices.low[:, v], slices.high[:, v], slices.stay[:, v] = *ends, False
                    slices.blank[:, v] = 0
                    bad = self.broken(slices).any(axis=1)
                    start, end = np.where(bad, grid.after(cut), start), np.where(bad, end, cut)
                    near[live, v] = sign * start + 0.0
                    going = (start < end) | (bad & (start == end))
                    live, start, end = live[going], start[going], end[going]
                    cut = grid.between(start, end)
            inside = (own >= boxes.low[:, v]) & (own <= boxes.high[:, v])
            if len(apart := np.flatnonzero(boxes.stay[:, v] & ~inside)):
                staying = boxes[apart]
                staying.low[:, v], staying.high[:, v], staying.blank[:, v] = np.inf, -np.inf, 0
                boxes.stay[apart, v] = ~self.broken(staying).any(axis=1)

    def broken(self, boxes: Boxes) -> Mask:
        """For each box and constraint, whether all records break it. Narrows derived columns."""
        found = [self._derive(boxes, name, formula) for name, formula in self.derived.items()]
        for rule, excused in zip(self.schema.rules, self._excused, strict=True):
            _, high, unchecked = self._evaluate(boxes, rule)
            found.append((high == 0) & ~unchecked & ~excused[boxes.row])
        for group, excused in zip(self.schema.one_hot, self._excused_group, strict=True):
            flags = (self._flag(boxes, name) for name in group)
            low, high, blank, stay = map(np.array, zip(*flags, strict=True))
            exempt = blank.all(axis=0) | (excused[boxes.row] & stay.all(axis=0))
            found.append(((low.sum(axis=0) > 1) | (high.sum(axis=0) < 1)) & ~exempt)
        return np.array(found, dtype=bool).reshape(len(found), len(boxes)).T

    def _flag(self, boxes: Boxes, name: str) -> _Range:
        low, high, blank, stay = self._range(boxes, name)
        if not (column := self.schema[name]).numeric:
            value = column.decode(np.where(low == high, low, 0.0)).astype(float)
            cases = [low == high, low < high]
            low, high = np.select(cases, [value, 0.0], low), np.select(cases, [value, 1.0], high)
        return _Range(low, high, blank, stay)

    def _range(self, boxes: Boxes, name: str) -> _Range:
        own = self.space.original[boxes.row, self.schema.positions[name]]
        amount = self.schema[name].is_amount(own)
        if (v := self.variable.get(name)) is None:
            low, high = np.where(amount, own, np.inf), np.where(amount, own, -np.inf)
            return _Range(low, high, ~amount, np.ones(len(own), dtype=bool))
        stay, low, high = boxes.stay[:, v], boxes.low[:, v], boxes.high[:, v]
        moves, grid = low <= high, self.space.grids[v]
        if v < self.space.chosen:
            # A cell is compared as it is stored, and float32 cannot hold every decimal.
            low, high = grid.stored(low), grid.stored(high)
        low = np.minimum(np.where(moves, low, np.inf), np.where(stay & amount, own, np.inf))
        high = np.maximum(np.where(moves, high, -np.inf), np.where(stay & amount, own, -np.inf))
        return _Range(low, high, (stay & ~amount) | (boxes.blank[:, v] != 0), stay)

    def _evaluate(self, boxes: Boxes, expression: Expression) -> tuple[Floats, Floats, Mask]:
        """An expression's range (NaN if unknown), and where a blank may excuse it."""
        ranges = {name: self._range(boxes, name) for name in expression.columns}
        columns = {name: self.schema[name] for name in ranges}
        blank = np.any([part.blank for part in ranges.values()], axis=0)
        single = np.all([part.low == part.high for part in ranges.values()], axis=0)
        low, high = np.full((2, len(boxes)), np.nan)
        spans = {n: Interval(r.low, r.high, columns[n].levels) for n, r in ranges.items()}
        # Where intervals do not cover an expression, only single records are judged.
        with suppress(InputError):
            value = expression(spans)
            low[:], high[:] = value.low, value.high
        if single.any():
            values = {name: columns[name].decode(part.low[single]) for name, part in ranges.items()}
            low[single] = high[single] = expression(values)
        return low, high, blank

    def _derive(self, boxes: Boxes, name: str, formula: Expression) -> Mask:
        v, column = self.variable[name], self.schema[name]
        own = self.space.own[boxes.row, v]
        low, high, unchecked = self._evaluate(boxes, formula)
        inputs = [self._range(boxes, used) for used in formula.columns]
        changes, blanks, must_blank = np.any([self._moves(boxes, n) for n in formula.columns], 0)
        if column.gaps:
            boxes.stay[:, v] &= ~must_blank
        grid, unknown = self.space.grids[v], np.isnan(low) | np.isnan(high)
        low = np.where(unknown, -np.inf, grid.nearest(column.round(low)))
        high = np.where(unknown, np.inf, grid.nearest(column.round(high)))
        # New inputs may give the old value again, and what is derived from that then stays too.
        again = (low <= own) & (own <= high)
        boxes.stay[:, v] &= again | unknown | unchecked | np.all([p.stay for p in inputs], axis=0)
        # While an input is missing or a code, or none changes, the formula is not applied.
        stuck = np.any([part.low > part.high for part in inputs], axis=0) | ~changes
        low = np.where(stuck, np.inf, low)
        high = np.where(stuck, -np.inf, high)
        reached = [(low <= code) & (code <= high) for code in column.special]
        reached += [(unknown & ~stuck) | blanks] * column.gaps
        boxes.blank[:, v] &= sum(possible * 2**place for place, possible in enumerate(reached))
        boxes.low[:, v] = np.maximum(boxes.low[:, v], low)
        boxes.high[:, v] = np.minimum(boxes.high[:, v], high)
        empty = (boxes.low[:, v] > boxes.high[:, v]) & (boxes.blank[:, v] == 0)
        return np.asarray(empty & ~boxes.stay[:, v])

    def _moves(self, boxes: Boxes, name: str) -> Mask:
        """In which boxes a column may change, may go missing, and must go missing."""
        if (v := self.variable.get(name)) is None:
            return np.zeros((3, len(boxes)), dtype=bool)
        own, gap = self.space.own[boxes.row, v], self.space.blank_bits(v, np.nan)
        low, high, blank = boxes.low[:, v], boxes.high[:, v], boxes.blank[:, v]
        changes = (blank != 0) | (low < high) | ((low == high) & (low != own))
        may = ((blank & gap) != 0) & ~np.isnan(own)
        return np.array([changes, may, may & (blank == gap) & (low > high) & ~boxes.stay[:, v]])
