"""How well a score tells two groups of rows apart, with intervals that allow for chance."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binom, mannwhitneyu
from sklearn.preprocessing import normalize

from redtab.core.arrays import Floats, Ints, Mask
from redtab.core.estimates import Z_95, Estimate, difference, rate

_RESAMPLES = 200


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rows in falling order of an attack's score, as whether each is a `member`.

    `order` holds their positions before sorting.
    """

    member: Mask
    order: Ints
    auc: Estimate

    @classmethod
    def of(cls, scores: Floats, member: Mask, seed: int = 0) -> "Ranking":
        """Ties are put in random order, and rows without a score last."""
        scores = np.where(np.isnan(scores), -np.inf, scores)
        order = np.lexsort((np.random.default_rng([seed, 2]).random(len(scores)), -scores))
        return cls(member[order], order, _auc(scores, member))

    def accused(self, false_positive_rate: float) -> int:
        """How many rows can be called members without passing this rate of false accusations."""
        outsiders = np.flatnonzero(~self.member)
        allowed = int(round(false_positive_rate * len(outsiders), 9))
        return int(outsiders[allowed]) if allowed < len(outsiders) else len(self.member)

    def true_positives(self, false_positive_rate: float) -> Estimate:
        """The share of members found at this rate of false accusations.

        The cut-off rests on a few non-members, so the interval also allows for where it may lie.
        """
        found, outsiders = self._found(false_positive_rate), int((~self.member).sum())
        fewest, most = binom.ppf([0.025, 0.975], outsiders, false_positive_rate)
        # With so few non-members that none may lie above the cut-off, no member need either.
        low = self._found((fewest - 1) / outsiders).value if fewest else 0.0
        high = self._found(most / outsiders).value
        down = math.hypot(found.value - found.low, found.value - low)
        up = math.hypot(found.high - found.value, high - found.value)
        return replace(found, low=max(0.0, found.value - down), high=min(1.0, found.value + up))

    def _found(self, false_positive_rate: float) -> Estimate:
        return rate(np.flatnonzero(self.member) < self.accused(false_positive_rate))

    def lead(self, false_positive_rate: float) -> Estimate:
        """True positives less chance, with Newcombe's interval for two independent shares."""
        hit = self._found(false_positive_rate)
        luck = rate(np.flatnonzero(~self.member) <= self.accused(false_positive_rate))
        return replace(difference(hit, luck), total=hit.total)

    def excess(self, control: "Ranking", blocks: Ints, seed: int) -> tuple[Estimate, Estimate]:
        """The gains over a control on the same rows: in true positives at 1%, and in AUC.

        Rows of one block may be dependent, so the intervals come from resampling whole blocks. They
        are never narrower than those of the lead over chance, which leaves room for a control that
        is slightly off.
        """
        weights = np.random.default_rng([seed, 3]).exponential(size=(_RESAMPLES, blocks.max() + 1))
        draws = self._weighted(weights, blocks) - control._weighted(weights, blocks)
        found, auc = (Z_95 * draws.std(axis=1)).tolist()
        return (
            _around(self._found(0.01).value - control._found(0.01).value, found, self.lead(0.01)),
            _around(self.auc.value - control.auc.value, auc, self.auc),
        )

    def _weighted(self, weights: Floats, blocks: Ints) -> Floats:
        """True positives at 1% false positives, and the AUC, for each row of block `weights`."""
        members, others = (
            normalize(weights[:, blocks[self.order]] * side, "l1")
            for side in (self.member, ~self.member)
        )
        wrong = others.cumsum(axis=1)
        return np.array([np.vecdot(members, wrong <= 0.01), np.vecdot(members, 1 - wrong)])


def beyond(estimate: Estimate, level: float, z: float) -> bool:
    """Whether an estimate lies more than `z` standard errors above `level`."""
    return estimate.value - level > z / Z_95 * (estimate.value - estimate.low)


def _around(value: float, half: float, least: Estimate) -> Estimate:
    down, up = max(half, least.value - least.low), max(half, least.high - least.value)
    return Estimate(value, value - down, value + up, total=least.total)


def _auc(scores: Floats, member: Mask) -> Estimate:
    """The area under the ROC curve, with the interval of the Mann-Whitney test."""
    inside, outside = int(member.sum()), int((~member).sum())
    test = mannwhitneyu(scores[member], scores[~member], method="asymptotic")
    area = float(test.statistic) / (inside * outside)
    half = Z_95 * math.sqrt((inside + outside + 1) / (12 * inside * outside))
    return Estimate(area, max(0.0, area - half), min(1.0, area + half), total=len(scores))
