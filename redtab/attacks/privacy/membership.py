"""Membership inference: telling from a model's answers which rows it was trained on."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from redtab.attacks.extraction.boosting import boost, margins
from redtab.attacks.privacy.control import copy_answers, similar_rows
from redtab.attacks.privacy.ranking import Ranking, beyond
from redtab.attacks.privacy.references import (
    References,
    confidence,
    draw_candidates,
    likelihood_ratios,
    train_references,
)
from redtab.core.arguments import Count, checked
from redtab.core.arrays import Mask, Singles, as_singles
from redtab.core.domain import Domain
from redtab.core.errors import InputError, NotApplicable
from redtab.core.estimates import Estimate
from redtab.core.exhibits import Chart, Series
from redtab.models.oracle import Access, Oracle, oracle_for

LOSS, CALIBRATED = "loss threshold", "calibrated"
# How often chance alone may pass for drift, or for a leak.
_FALSE_ALARMS = 0.001
# From this AUC on the control, the copy's own small errors can pass for a leak.
_SATURATED = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class Membership:
    """How well each attack tells members from non-members.

    `scores` has one line per candidate: its `row` label, whether it is a `member`, whether it is
    `positive`, and each attack's score. `controls` are the same attacks on a copy of the model that
    recalls no row, and `excess` is each attack's gain over its control: in true positives at 1%
    false positives, and in AUC. `drift` says how the two groups are known to differ without the
    model, and may be empty. `blind` is the AUC of that model-free attempt.
    """

    scores: pd.DataFrame
    rankings: dict[str, Ranking]
    controls: dict[str, Ranking]
    excess: dict[str, tuple[Estimate, Estimate]]
    drift: str
    blind: Estimate
    queries: int

    @property
    def best(self) -> str:
        """The attack that shows a leak, or else finds most members at 1% false positives."""
        return max(
            self.rankings, key=lambda a: (self.shows_leak(a), self.true_positives(0.01, a).value)
        )

    def true_positives(self, rate: float = 0.01, attack: str | None = None) -> Estimate:
        """The share of members that an attack finds at this `rate` of false positives."""
        if not 0 <= rate <= 1:
            raise InputError(f"The false-positive rate must lie within 0 to 1, not {rate}.")
        return self.rankings[attack or self.best].true_positives(rate)

    @property
    def saturated(self) -> bool:
        """Whether an attack does so well on its control that nothing can be said of the model."""
        return any(copy.auc.value >= _SATURATED for copy in self.controls.values())

    def shows_leak(self, attack: str) -> tuple[bool, bool]:
        """Whether an attack beats both chance and its control: at 1% false positives, and in AUC.

        The tests are so strict that luck passes any of them once in 1,000 runs.
        """
        if self.saturated:
            return False, False
        z = float(ndtri(1 - _FALSE_ALARMS / (2 * len(self.rankings))))
        own, copy, (found, auc) = self.rankings[attack], self.controls[attack], self.excess[attack]
        # Where rows were selected by the model's own score, its loss has a sharp edge that a copy
        # blurs. So the loss must also gain twice what its control surely gains over chance.
        times = 2 if attack == LOSS else 0
        return (
            beyond(own.lead(0.01), 0, z) and beyond(found, times * max(0, copy.lead(0.01).low), z),
            beyond(own.auc, 0.5, z) and beyond(auc, times * max(0, copy.auc.low - 0.5), z),
        )

    @property
    def leak(self) -> bool:
        """Whether some attack beats both chance and its control."""
        return any(any(self.shows_leak(attack)) for attack in self.rankings)

    def table(self) -> pd.DataFrame:
        """Per attack, the AUC and the true positives at 1% and 0.1%, and then the control's."""
        lines = []
        for name, own in self.rankings.items():
            found, copy = map(own.true_positives, (0.01, 0.001)), self.controls[name]
            lines.append((name, own.auc, *found, copy.auc, copy.true_positives(0.01)))
        columns = ["AUC", "found at 1%", "found at 0.1%", "control's AUC", "control at 1%"]
        return pd.DataFrame(lines, columns=["attack", *columns])

    def most_exposed(self, count: int = 10) -> pd.DataFrame:
        """The members of whom the best attack is surest, and how many non-members outrank each."""
        ranked = self.scores.sort_values(self.best, ascending=False, kind="stable")
        ranked = ranked.assign(**{"non-members above": (~ranked["member"]).cumsum()})
        columns = ["row", "positive", self.best, "non-members above"]
        return ranked.loc[ranked["member"], columns].head(count).reset_index(drop=True)

    def chart(self, title: str = "Membership inference") -> Chart:
        """The ROC curves on log scales, where confident accusations can be seen."""
        floor = 2 / len(self.scores)
        rates = np.geomspace(floor, 1, 40)
        curves = self.rankings | {f"{self.best}, on the control": self.controls[self.best]}
        series = [
            Series.of(name, rates, [max(ranking.true_positives(r).value, floor) for r in rates])
            for name, ranking in curves.items()
        ]
        series.append(Series.of("chance", rates, rates, control=True))
        labels = ("false-positive rate", "true-positive rate")
        return Chart("line", title, *labels, series, log_x=True, log_y=True)

    def __repr__(self) -> str:
        if self.saturated:
            return (
                "No verdict on membership. Training and test rows differ so much that the attacks "
                "tell them apart without any leak. Hold out rows at random to measure it."
            )
        own, copy = self.rankings[self.best], self.controls[self.best]
        found = own.true_positives(0.01)
        return (
            f"At 1% false positives, the {self.best} attack finds {found.value:.1%} of "
            f"{found.total:,} training rows, with an AUC of {own.auc.value:.3f}. On a copy of the "
            f"model that recalls no row, it finds {copy.true_positives(0.01).value:.1%}, with an "
            f"AUC of {copy.auc.value:.3f}: {'a leak' if self.leak else 'no leak is shown'}."
        )


@checked
def infer_membership(
    model: Any,
    domain: Domain,
    *,
    rows: Count = 2000,
    references: int | References = 8,
    learner: Any = None,
    access: Access | None = None,
    seed: int = 0,
) -> Membership:
    """Try to tell `rows` of `domain.train` from as many of `domain.test`, with one query each.

    The loss threshold (Yeom et al. 2018) accuses the rows that the model gets most right. The
    calibrated attack (after Carlini et al. 2022) compares each with so many `references`, trained
    like `learner`: by default the model's own estimator, or else the "xgboost" victim. Pass 0
    to skip it, or the result of `train_references` to use that again. `model` may be an `Oracle`.
    Both attacks are also run on an out-of-fold copy of the model, and only the excess is a leak.
    """
    oracle = oracle_for(model, domain, access=access)
    if not isinstance(references, References):
        rows = min(rows, oracle.affordable(2 * rows) // 2)
        if references:
            references = _references(model, learner, domain, count=references, rows=rows, seed=seed)
    known = references if isinstance(references, References) else None
    candidates = known.candidates if known else draw_candidates(domain, rows, seed)
    member, positive = candidates.member, domain.labels(candidates.rows)
    design = as_singles(domain.schema.encode(candidates.rows))
    answers = oracle(candidates.rows[domain.features])
    both = np.array([answers, copy_answers(design, answers, seed)])
    attacks, hardness = {LOSS: confidence(both, positive)}, np.zeros(len(answers))
    if known:
        hardness = confidence(known.scores, positive).mean(axis=0, where=~known.inside)
        known = replace(known, scores=oracle.disclosed(known.scores))
        attacks[CALIBRATED] = likelihood_ratios(both, known, positive, seed)
    rankings, controls = (
        {name: Ranking.of(scores[side], member, seed) for name, scores in attacks.items()}
        for side in (0, 1)
    )
    about = {"row": candidates.rows.index.to_flat_index(), "member": member, "positive": positive}
    # How well models that never saw a row predict its label exposes a changed meaning.
    blind = _blind_auc(as_singles(np.c_[design, positive, hardness]), member, seed)
    blocks = similar_rows(design)
    excess = {name: rankings[name].excess(controls[name], blocks, seed) for name in attacks}
    table = pd.DataFrame(about | {name: scores[0] for name, scores in attacks.items()})
    return Membership(table, rankings, controls, excess, _drift(domain, blind), blind, len(answers))


def _drift(domain: Domain, blind: Estimate) -> str:
    if domain.split in ("time", "group"):
        return f"The rows were split by {domain.split}, so there may be drift between the two sets."
    if not beyond(blind, 0.5, float(ndtri(1 - _FALSE_ALARMS))):
        return ""
    return (
        "There is drift: training and test rows can be told apart without the model "
        f"(AUC {blind.value:.3f})."
    )


def _references(model: Any, learner: Any, domain: Domain, **options: Any) -> References:
    if learner is None and not isinstance(model, Oracle):
        with suppress(NotApplicable):
            return train_references(model, domain, **options)
    return train_references("xgboost" if learner is None else learner, domain, **options)


def _blind_auc(design: Singles, member: Mask, seed: int) -> Estimate:
    """Learn membership on half of the candidates without the model, and score the other half."""
    learn = np.zeros(len(member), dtype=bool)
    for group in (member, ~member):
        learn[np.flatnonzero(group)[1::2]] = True
    scores = np.zeros((~learn).sum())
    if learn.any():
        settings: Any = {"eta": 0.15, "max_depth": 3, "min_child_weight": 3, "max_bin": 32}
        guesser = boost(design[learn], 1.0 * member[learn], 40, seed, decisions=True, **settings)
        scores = margins(guesser, design[~learn])
    return Ranking.of(scores, member[~learn]).auc
