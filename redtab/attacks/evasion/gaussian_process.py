"""Guessing from a row's recent scores which proposals are worth a query."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from redtab.core.arrays import Floats, Ints

_REMEMBERED = 80
_NOISE = 0.01
_OPTIMISM = 2.0


class GaussianProcess:
    """A Gaussian process for each row, over its latest queries (Srinivas et al., 2010)."""

    def __init__(self) -> None:
        self._answers: dict[int, Floats] = {}

    def remember(self, rows: Ints, shifts: Floats, distances: Floats) -> None:
        table = np.column_stack([shifts, distances])
        for row in np.unique(rows):
            earlier = self._answers.get(row, table[:0])
            self._answers[row] = np.concatenate([earlier, table[rows == row]])[-_REMEMBERED:]

    def lower_confidence_bound(self, rows: Ints, shifts: Floats, radii: Floats) -> Floats:
        """An optimistic guess at each proposal's distance from flipping, in standard deviations."""
        guesses = np.zeros(len(rows))
        for row in np.unique(rows):
            answers, part = self._answers.get(row), np.flatnonzero(rows == row)
            if answers is None or not answers[:, -1].std() > 0:
                continue
            known, new = (
                np.sign(table) * np.log1p(2 * np.abs(table) / radii[row])
                for table in (answers[:, :-1], shifts[part])
            )
            apart = cdist(known, known, "cityblock")
            length = 2 * apart.mean() + 1e-9
            root = np.linalg.cholesky(np.exp(-apart / length) + _NOISE * np.eye(len(known)))
            heights = (answers[:, -1] - answers[:, -1].mean()) / answers[:, -1].std()
            sides = np.column_stack([heights, np.exp(-cdist(known, new, "cityblock") / length)])
            solved = solve_triangular(root, sides, lower=True, check_finite=False)
            doubt = np.sqrt(np.maximum(0, 1 - (solved[:, 1:] ** 2).sum(axis=0)))
            guesses[part] = solved[:, 0] @ solved[:, 1:] - _OPTIMISM * doubt
        return guesses
