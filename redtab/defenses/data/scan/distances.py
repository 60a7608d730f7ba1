"""Distances between rows, by rank, with some columns hidden."""

from collections.abc import Sequence

import numpy as np

from redtab.core.arrays import Ints, Mask, Singles
from redtab.defenses.data.scan.table import Coded
from redtab.solver.compiled import kernel

_NEIGHBOURS = 3
_ASKED_ROWS = 32
_COMPARED_ROWS = 150
_BLOCK = 2_048


class Distances:
    """How alike rows are. Amounts differ by their ranks, and unequal levels by one half."""

    def __init__(self, table: Coded) -> None:
        self.table = table
        self.places = self._places(table.sample)

    def nearest(self, rows: Ints, hidden: Sequence[int]) -> Ints:
        """The nearest other rows to some of `rows`."""
        # In a large table the sample holds few of the rows, which would hide how alike they are.
        asked, extra = rows[:_ASKED_ROWS], rows[:1_000][~np.isin(rows[:1_000], self.table.sample)]
        places = np.hstack([self.places, self._places(extra)]) if len(extra) else self.places
        among = np.append(self.table.sample, extra)
        distances = self._distances(self._places(asked), places, hidden)
        distances[asked[:, None] == among] = np.inf
        nearest = np.empty((len(asked), _NEIGHBOURS), dtype=np.int64)
        for rank in range(_NEIGHBOURS):
            nearest[:, rank] = distances.argmin(axis=1)
            distances[np.arange(len(asked)), nearest[:, rank]] = np.inf
        return among[nearest].ravel()

    def spread(self, rows: Ints, hidden: Sequence[int]) -> float:
        """How far apart `rows` lie, as a share of how far the rows of the tighter class do."""
        sample = self.table.sample
        groups = (rows, *(sample[self.table.positive[sample] == label] for label in (False, True)))
        own, *usual = (
            self._distances(some, some, hidden).sum() / max(some.shape[1] * (some.shape[1] - 1), 1)
            for some in (self._places(group[:_COMPARED_ROWS]) for group in groups)
        )
        return float(own / min(usual)) if min(usual) else 0.0

    def _places(self, rows: Ints) -> Singles:
        """Columns by rows: the share of the table that lies below each cell."""
        places = self.table.quantile(np.arange(self.table.width), self.table.codes[rows])
        return np.ascontiguousarray(places.T, dtype=np.float32)

    def _distances(self, first: Singles, second: Singles, hidden: Sequence[int]) -> Singles:
        shown = np.setdiff1d(np.arange(self.table.width), hidden)
        distances = np.zeros((first.shape[1], second.shape[1]), dtype=np.float32)
        _add_up(first, second, shown, self.table.ordered, distances)
        return distances


@kernel
def _add_up(first: Singles, second: Singles, shown: Ints, ordered: Mask, out: Singles) -> None:
    half, nothing = np.float32(0.5), np.float32(0)
    # A block of rows stays in the processor's cache while every asked row is compared with it.
    for start in range(0, second.shape[1], _BLOCK):
        for asked in range(first.shape[1]):
            sums = out[asked, start : start + _BLOCK]
            for column in shown:
                own, others = first[column, asked], second[column, start : start + _BLOCK]
                if ordered[column]:
                    for row in range(len(sums)):
                        sums[row] += abs(own - others[row])
                else:
                    for row in range(len(sums)):
                        sums[row] += half if own != others[row] else nothing
