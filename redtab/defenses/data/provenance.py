"""Provenance: dropping the sources whose rows do harm."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from redtab.core.arguments import checked
from redtab.core.arrays import Ints, Mask
from redtab.core.domain import Domain
from redtab.core.errors import InputError, require_known
from redtab.defenses.data.suspects import suspects
from redtab.models.scoring import scorer
from redtab.models.training import train

MOST_SOURCES = 500
_FEWEST_ROWS = 10
_TRIED_ROWS = 1_000
_CHECK_ROWS = 4_000
_REPEATS = 6
_LEAST_HARM = 0.02


@checked
def reject_sources(
    domain: Domain,
    *,
    source: str | None = None,
    victim: Any = "xgboost",
    seed: int = 0,
    **settings: Any,
) -> pd.DataFrame:
    """Flag every row of each source that makes a model worse (after Baracaldo et al. 2018).

    A model is trained on a small sample of the other sources, with and without as many rows of
    this one, and tested on more of the others. The score is the relative rise in log loss. So no
    trusted rows are needed, but most rows must be honest. A source of under 10 rows is not tested.

    `source` names the column, by default `domain.source`. `victim` is as in `models.train`.
    """
    if (source := domain.source if source is None else source) is None:
        raise InputError("Name the column that says where each row came from, with source=.")
    domain.require_training()
    require_known("column", [source], domain.train.columns)
    codes, names = pd.factorize(domain.train[source], use_na_sentinel=False)
    if not 2 <= len(names) <= MOST_SOURCES:
        raise InputError(f"{source!r} must name 2 to {MOST_SOURCES} sources, not {len(names):,}.")
    # A model that reads the source could learn to disregard it, and the harm would not show.
    blind = domain.select(name for name in domain.features if name != source)
    positive, rng = domain.labels(domain.train), np.random.default_rng(seed)
    harm, rejected = np.full(len(names), np.nan), np.zeros(len(names), dtype=bool)

    def loss(taught: Ints, checked: Ints) -> float:
        model = train(victim, blind.with_train(blind.train.iloc[taught]), seed=seed, **settings)
        scores = scorer(model, blind)(blind.train.iloc[checked]).clip(0.001, 0.999)
        return float(-np.log(np.where(positive[checked], scores, 1 - scores)).mean())

    def does_harm(code: int) -> bool:
        own, others = np.flatnonzero(codes == code), (codes != code) & ~rejected[codes]
        if len(own) < _FEWEST_ROWS or np.bincount(positive[others], minlength=2).min() < 2:
            return False
        rises: list[float] = []
        # Most sources are plainly harmless, which two tries show.
        while len(rises) < 2 or (len(rises) < _REPEATS and np.mean(rises) > 0):
            added = rng.permutation(own)[:_TRIED_ROWS]
            base, checked = _two_samples(others, positive, max(len(added), 200), rng)
            rises.append(loss(np.append(base, added), checked) / loss(base, checked) - 1)
        # One honest table in twenty may lose a source.
        margin = stats.t.isf(0.05 / len(names), len(rises) - 1) * stats.sem(rises)
        harm[code] = np.mean(rises)
        return bool(harm[code] > max(margin, _LEAST_HARM))

    # An honest source can look harmful beside a bad one, so the rest are tried again without it.
    accused = [code for code in range(len(names)) if does_harm(code)]
    for code in sorted(accused, key=lambda code: -harm[code]):
        rejected[code] = not rejected.any() or does_harm(code)
    return suspects(domain.train, harm[codes], rejected[codes])


def _two_samples(
    among: Mask, positive: Mask, size: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """About `size` rows to learn from and others to test on, each with both classes."""
    base, checked = [], []
    for members in (among & positive, among & ~positive):
        rows, share = rng.permutation(np.flatnonzero(members)), members.sum() / among.sum()
        taught = int(np.clip(round(size * share), 1, len(rows) // 2))
        base.append(rows[:taught])
        checked.append(rows[taught:][: max(1, round(_CHECK_ROWS * share))])
    return np.concatenate(base), np.concatenate(checked)
