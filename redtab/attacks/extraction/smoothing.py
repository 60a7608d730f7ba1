"""Gaussian process regression, which gets more from few answers than boosting does.

Its square matrices are symmetric, so only their lower triangles are worked out.
"""

from typing import Any

import numpy as np
import xgboost as xgb
from scipy.linalg import blas, cho_solve, cholesky, lapack

from redtab.attacks.extraction.boosting import split_points
from redtab.core.arrays import Floats, Singles
from redtab.core.threads import one_blas_thread

MAX_SMOOTHED = 6_000
_TUNING_ROWS, _TUNING_STEPS = 2_000, 2
_NOISE_LEVELS = (2e-3, 0.05, 0.5)
_BLOCK = 2_000


class Smoother:
    """A Gaussian process in which two rows are alike if few important cuts lie between them.

    The cuts are a booster's split points. Their weights start from its gains, and are then tuned
    on the marginal likelihood. Unlike boosting, this weighs all the answers at once.
    """

    def __init__(self, booster: xgb.Booster, design: Singles, targets: Floats) -> None:
        self.columns, self.points, self.weights = split_points(booster)
        self.centre = float(targets.mean())
        step = -(-len(design) // _TUNING_ROWS)
        self.sides = self._sides(design[::step])
        share = self.sides.mean(axis=0)
        self.weights *= 1.5 / max(float(2 * share * (1 - share) @ self.weights), 1e-9)
        centred = (targets - self.centre).astype(np.float32)
        kernel = self._own_kernel()
        roots = ((level, _root(kernel, level)) for level in _NOISE_LEVELS)
        noise, root = min(roots, key=lambda pair: _misfit(pair[1], centred[::step]))
        for left in reversed(range(_TUNING_STEPS)):
            self._tune(kernel, root, centred[::step])
            if not left:
                self.sides = self._sides(design)
            kernel = self._own_kernel()
            root = _root(kernel, noise)
        self.dual = _solve(root, centred)

    def __call__(self, design: Singles) -> Floats:
        values = []
        # Sums in single precision depend on the number of threads.
        with one_blas_thread():
            for block in np.split(design, range(_BLOCK, len(design), _BLOCK)):
                sides = self._sides(block)
                shared = (sides * (2 * self.weights)) @ self.sides.T
                values.append(self._kernel(shared, sides) @ self.dual)
        return np.concatenate(values).astype(np.float64) + self.centre

    def _sides(self, design: Singles) -> Singles:
        cells = design[:, self.columns]
        # A cut at NaN separates missing values from amounts.
        return np.where(np.isnan(self.points), np.isnan(cells), cells < self.points).astype("f")

    def _own_kernel(self) -> Singles:
        shared = blas.ssyrk(2.0, self.sides * np.sqrt(self.weights), lower=True)
        return self._kernel(shared, self.sides)

    def _kernel(self, shared: Singles, sides: Singles) -> Singles:
        """The kernel, in place of `shared`: twice the weight of the cuts that both lie under."""
        shared -= (sides @ self.weights)[:, None]
        shared -= self.sides @ self.weights
        return np.exp(shared, out=shared)

    def _tune(self, kernel: Singles, root: Singles, targets: Singles) -> None:
        """Scale each weight by the fit that it buys over the cost that it adds."""
        dual, signs = _solve(root, targets), np.asfortranarray(2 * self.sides - 1)
        scaled = dual * np.float32(len(dual) / max(float(dual @ targets), 1e-9))
        bought, paid = (
            np.maximum(_across_cuts(part * kernel, signs), 1e-9)
            for part in (np.outer(dual, scaled).T, lapack.spotri(root, lower=True)[0])
        )
        self.weights *= np.clip(bought / paid, 0.2, 4)


def _across_cuts(pairs: Singles, signs: Singles) -> Any:
    """For each cut, minus twice the sum of `pairs` over the pairs of rows that it parts."""
    agreement = np.einsum("rc,rc->c", signs, blas.strmm(1.0, pairs, signs, lower=True))
    return agreement - blas.strmv(pairs, np.ones(len(pairs), np.float32), lower=True).sum()


def _root(kernel: Singles, noise: float) -> Singles:
    noisy = np.array(kernel, order="F")
    noisy[np.diag_indices(len(noisy))] += noise
    return np.asarray(cholesky(noisy, lower=True, overwrite_a=True, check_finite=False))


def _solve(root: Singles, targets: Singles) -> Singles:
    return np.asarray(cho_solve((root, True), targets, check_finite=False))


def _misfit(root: Singles, targets: Singles) -> float:
    """Minus the log marginal likelihood, at the best overall scale."""
    spread = max(float(targets @ _solve(root, targets)), 1e-30)
    return float(np.log(np.diag(root)).sum() + len(targets) / 2 * np.log(spread))
