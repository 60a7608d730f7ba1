"""A beam search for rules whose rows have one label far more often than expected."""

import numpy as np
from numpy.typing import NDArray

from redtab.core.arrays import Floats, Ints, Mask
from redtab.defenses.data.scan.label_models import of_other_label
from redtab.defenses.data.scan.table import Coded, Codes, Rule, has_range, within
from redtab.defenses.data.scan.thresholds import FEWEST_ROWS
from redtab.solver.compiled import helper, kernel, side_by_side, threads

_BINS = 40
_BEAM = 120
_CHILDREN = 3
_DEPTH = 5
# The nats by which two values must exceed chance to be a lead for that alone.
_LEAST_EXCESS = 20
# Cells visited per level of the search. Below this, every pair of values is tried.
_WORK = 200_000_000
_MOST_CHILDREN = 4_000_000
# What the kernel reports of the best child, and the kinds of child that it looks for.
_LOW, _HIGH, _ROWS, _PRIORITY, _GAIN = range(5)
_VALUE, _RANGE, _COINCIDENCE = range(3)
# A rule with its rows.
_Node = tuple[Rule, Codes]


def row_gains(other: Mask, expected: Floats) -> Floats:
    """Each row's log-likelihood ratio for "the other label is ten times rarer than expected".

    Every row pays a toll, or a large group would win on the sum of a model's small errors.
    """
    gains = np.where(other, np.log(0.1), np.log1p(-0.1 * expected) - np.log1p(-expected))
    return np.asarray(gains - min(0.4 * gains[~other].mean(), 0.06))


class Search:
    """A search of `table`, given each row's chance of being positive."""

    def __init__(self, table: Coded, chances: Floats) -> None:
        self.table, self.chances = table, chances
        # The kernel reads frequent values by slot, and ranges by bin.
        counts = np.diff(table.running)
        # A value that half of the rows hold narrows nothing down; refining adds it later.
        frequent = np.flatnonzero((counts >= FEWEST_ROWS) & (counts <= 0.6 * len(table)))
        self.columns = np.searchsorted(table.start, frequent, side="right") - 1
        self.codes, self.counts = frequent - table.start[self.columns], counts[frequent]
        slot = np.full(len(counts), -1, dtype=np.int32)
        slot[frequent] = np.arange(len(frequent))
        self.slots = np.empty(table.codes.shape, dtype=np.int32, order="F")
        self.bins = np.empty(table.codes.shape, dtype=np.uint8, order="F")
        self.bin_starts = np.zeros((table.width, _BINS + 1), dtype=np.int64)
        for column, codes in enumerate(table.codes.T):
            self.slots[:, column] = slot[codes + table.start[column]]
            amounts = np.arange(table.gap[column] if table.ordered[column] else 0)
            # Bins are finer in the tails, where a few rows are enough to own a range.
            places = np.arccos(1 - 2 * table.quantile(column, amounts).clip(0, 1)) / np.pi
            bins = np.minimum(places * _BINS, _BINS - 1).astype(np.uint8)
            self.bins[:, column] = np.append(bins, _BINS)[np.minimum(codes, len(amounts))]
            self.bin_starts[column] = np.searchsorted(bins, np.arange(_BINS + 1))
        self.slots, self.bins = np.ascontiguousarray(self.slots), np.ascontiguousarray(self.bins)
        self.singles = self._singles()

    def _singles(self) -> list[_Node]:
        """Each frequent value and each bin, with its rows.

        If that is too much work, those are kept whose labels lean furthest for their size.
        """
        table, starts = self.table, self.bin_starts
        codes, binned = self.codes, np.nonzero(np.diff(starts) > 1)
        columns = np.append(self.columns, binned[0])
        lows, highs = np.append(codes, starts[binned]), np.append(codes, starts[:, 1:][binned] - 1)
        sizes = table.count(columns, lows, highs).sum(axis=0)
        residuals = of_other_label(self.chances, False) - table.positive
        by_code = [
            np.bincount(cells, residuals, gap + 1)
            for cells, gap in zip(table.codes.T, table.gap, strict=True)
        ]
        running, first = np.append(0, np.concatenate(by_code).cumsum()), table.start[columns]
        lean = (running[first + highs + 1] - running[first + lows]) ** 2 / np.maximum(sizes, 1)
        chosen = np.argsort(-lean / np.maximum(sizes, 1) ** 0.25, kind="stable")
        chosen = chosen[(sizes[chosen] >= FEWEST_ROWS) & (sizes[chosen] <= 0.6 * len(table))]
        chosen = chosen[sizes[chosen].cumsum() * table.width <= _WORK]
        chosen = chosen[: _MOST_CHILDREN // table.width]
        conditions = np.column_stack([columns, lows, highs])[np.sort(chosen)].tolist()
        return [({c: (low, high)}, table.holding(c, low, high)) for c, low, high in conditions]

    def leads(self, label: bool) -> tuple[list[Rule], list[Rule]]:
        """Pairs of values that meet far more often than by chance, and the most surprising rules.

        Both lists are for rows with `label`, best first.
        """
        table, singles = self.table, self.singles
        other, expected = table.positive != label, of_other_label(self.chances, label)
        tallies = np.c_[expected - other, expected * (1 - expected), row_gains(other, expected)]
        nodes: list[_Node] = [({}, np.arange(len(table), dtype=np.int32))]
        leads = [(float(tallies[rows, 2].sum()), rule) for rule, rows in singles]
        pairs: list[Rule] = []
        for depth in range(_DEPTH):
            if depth == 1:
                nodes = singles + [node for node in nodes if has_range(node[0])]
            if not nodes:
                break
            best = self._children([rows for _, rows in nodes], tallies)
            if depth == 1:
                together = best[:, :, _COINCIDENCE:]
                together[..., _GAIN] *= together[..., _PRIORITY] > _LEAST_EXCESS
                chosen = _best_children(together, _GAIN, 1, _BEAM)
                pairs = [nodes[at[0]][0] | self._condition(at, together) for at in chosen]
            children = best[:, :, :_COINCIDENCE]
            for at in _best_children(children, _GAIN, _CHILDREN, _BEAM):
                leads.append((children[at][_GAIN], nodes[at[0]][0] | self._condition(at, children)))
            parents, nodes, work = nodes, [], 0
            for at in _best_children(children, _PRIORITY, _CHILDREN if depth else _BEAM, _BEAM):
                (rule, rows), condition = parents[at[0]], self._condition(at, children)
                rows = rows[within(table.codes[:, at[1]][rows], *condition[at[1]])]
                nodes.append((rule | condition, rows))
                if (work := work + len(rows) * table.width) > _WORK / _DEPTH:
                    break
        # A longer rule had more ways to be lucky.
        leads.sort(key=lambda lead: 2 * len(lead[1]) - lead[0])
        return pairs, [rule for gain, rule in leads[: _DEPTH * _BEAM] if gain > 0]

    def _children(self, groups: list[Codes], tallies: Floats) -> Floats:
        """For each group of rows and each column, the best child of each kind."""
        ends, members = np.cumsum([0, *map(len, groups)]), np.concatenate(groups)
        width, values = self.table.width, len(self.counts)
        best = np.zeros((len(groups), width, 3, 5))

        def expand(first: int, stop: int) -> None:
            by_bin, touched = np.zeros((width * (_BINS + 1), 4)), np.zeros((values, 2), np.int64)
            task = members, ends[first : stop + 1], (np.zeros((values, 4)), by_bin, touched)
            _expand(self.slots, self.bins, self.counts, tallies, *task, best[first:stop])

        cuts = np.linspace(0, len(groups), 4 * threads() + 1).astype(int)
        side_by_side(expand, cuts[:-1], cuts[1:])
        return best

    def _condition(self, at: tuple[int, ...], children: Floats) -> Rule:
        (_, column, kind), (low, high) = at, children[at][: _HIGH + 1].astype(int)
        if kind != _RANGE:
            return {column: (int(self.codes[low]), int(self.codes[high]))}
        starts = self.bin_starts[column]
        return {column: (int(starts[low]), int(starts[high + 1]) - 1)}


def _best_children(children: Floats, by: int, each: int, total: int) -> list[tuple[int, ...]]:
    """The places of the best children: no two with the same rows, and few from one parent."""
    scores = children[..., by].ravel()
    places, most = np.flatnonzero(scores > 0), 50 * total
    if len(places) > most:
        places = places[scores[places] >= np.partition(scores[places], -most)[-most]]
    places = places[np.argsort(-scores[places], kind="stable")[:most]]
    chosen: dict[tuple[float, ...], tuple[int, ...]] = {}
    taken, where = [0] * len(children), np.unravel_index(places, children.shape[:3])
    keys = map(tuple, np.c_[children[where][:, _ROWS], children[where][:, _GAIN].round(6)].tolist())
    for at, key in zip(zip(*(axis.tolist() for axis in where), strict=True), keys, strict=True):
        if taken[at[0]] < each:
            taken[at[0]] += chosen.setdefault(key, at) is at
            if len(chosen) == total:
                break
    return list(chosen.values())


@kernel
def _expand(
    slots: Codes,
    bins: NDArray[np.uint8],
    counts: Ints,
    tallies: Floats,
    members: Codes,
    ends: Ints,
    work: tuple[Floats, Floats, Ints],
    best: Floats,
) -> None:
    """For each group of rows and each column, note the best value, range and coincidence.

    A row's `tallies` are its residual, its variance and its gain; the sums add a count of rows.
    """
    total, width = slots.shape
    by_slot, by_bin, touched = work
    for node in range(len(ends) - 1):
        size, used = ends[node + 1] - ends[node], 0
        ranges = size >= 6 * FEWEST_ROWS
        for member in range(ends[node], ends[node + 1]):
            row = members[member]
            residual, variance, gain = tallies[row, 0], tallies[row, 1], tallies[row, 2]
            for column in range(width):
                slot = slots[row, column]
                if slot >= 0:
                    if by_slot[slot, 3] == 0:
                        touched[used, 0], touched[used, 1] = slot, column
                        used += 1
                    _add(by_slot, slot, residual, variance, gain)
                if ranges:
                    _add(by_bin, column * (_BINS + 1) + bins[row, column], residual, variance, gain)
        for entry in range(used):
            slot, column = touched[entry, 0], touched[entry, 1]
            residual, variance, gain = by_slot[slot, 0], by_slot[slot, 1], by_slot[slot, 2]
            rows, by_chance = by_slot[slot, 3], size * counts[slot] / total
            by_slot[slot] = 0
            if FEWEST_ROWS <= rows <= 0.9 * size:
                priority = _priority(residual, variance, gain)
                _keep(best[node, column, _VALUE], slot, slot, rows, priority, gain)
            if rows >= FEWEST_ROWS and rows > 5 * by_chance and gain > 0:
                excess = rows * np.log(rows / by_chance) - rows + by_chance
                _keep(best[node, column, _COINCIDENCE], slot, slot, rows, excess, gain)
        for column in range(width if ranges else 0):
            first = column * (_BINS + 1)
            for low in range(_BINS):
                residual = variance = gain = rows = 0.0
                for high in range(low, _BINS if by_bin[first + low, 3] else 0):
                    if by_bin[first + high, 3] == 0:
                        continue
                    residual += by_bin[first + high, 0]
                    variance += by_bin[first + high, 1]
                    gain += by_bin[first + high, 2]
                    rows += by_bin[first + high, 3]
                    if rows > 0.9 * size or high - low > _BINS // 2:
                        break
                    if rows >= FEWEST_ROWS and residual > 0:
                        priority = _priority(residual, variance, gain)
                        _keep(best[node, column, _RANGE], low, high, rows, priority, gain)
            by_bin[first : first + _BINS + 1] = 0


@helper
def _add(sums: Floats, entry: int, residual: float, variance: float, gain: float) -> None:
    sums[entry, 0] += residual
    sums[entry, 1] += variance
    sums[entry, 2] += gain
    sums[entry, 3] += 1


@helper
def _priority(residual: float, variance: float, gain: float) -> float:
    """High for a group that is nearly pure, or that leans further than a model errs."""
    lean = residual - 0.2 * variance
    return max(gain, lean * abs(lean) / (2 * variance + 2))


@helper
def _keep(best: Floats, low: int, high: int, rows: float, priority: float, gain: float) -> None:
    if priority > best[_PRIORITY]:
        best[_LOW], best[_HIGH], best[_ROWS] = low, high, rows
        best[_PRIORITY], best[_GAIN] = priority, gain
