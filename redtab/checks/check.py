"""What a check is given, what it returns, and how that becomes a finding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from redtab.attacks.poisoning.planting import carriers_passed
from redtab.attacks.poisoning.triggers import choose_trigger
from redtab.checks.frameworks import REFERENCES
from redtab.checks.held_out import split_for_copies
from redtab.checks.redaction import Redactor
from redtab.core.arrays import differs
from redtab.core.decision import Decision
from redtab.core.domain import Domain
from redtab.core.errors import NotApplicable, RedtabError
from redtab.core.estimates import Estimate
from redtab.core.exhibits import Chart, Table, plain
from redtab.core.finding import Finding, Severity, Status
from redtab.core.ranks import auc
from redtab.core.trigger import Trigger
from redtab.models.assessment import Assessment, assess
from redtab.models.scoring import Scorer
from redtab.models.training import train

EXAMPLE_ROWS = 10
STAND_IN = "xgboost"
_WIDE = 100
_TRIGGER_DRAWS = 6
_SATURATED = 0.9
# A model is far above its twin if it surely avoids this share of the twin's errors of ranking.
_SUSPECT_SHARE, _LEAST_LEAD = 0.2, 0.01


@dataclass(frozen=True)
class Context:
    """The model under audit and its data.

    `domain` is sampled if the table is large; `full_domain` never is. Their training rows are the
    model's own, or none. `learner` is what `retrain` fits: the model itself, to be cloned, or the
    name of the victim that it is. `knows_members` says that the model was trained on the training
    rows and not on the test rows. `other_split` has rows for its copies that are not its own.
    """

    model: Scorer
    domain: Domain
    full_domain: Domain
    learner: Any
    knows_members: bool
    quick: bool = False
    seed: int = 0
    other_split: Domain | None = None
    show_values: bool = False

    @cached_property
    def baseline(self) -> Assessment:
        """The model on the clean test rows."""
        return assess(self.model, self.domain)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.full_domain, self.show_values)

    @property
    def seeds(self) -> range:
        """The seeds over which anything that retrains is repeated."""
        return range(self.seed, self.seed + (3 if self.quick else 4))

    @cached_property
    def training(self) -> Domain:
        """The rows on which copies of the model are fitted and tested."""
        if len(self.domain.train):
            return self.domain
        return self.other_split or split_for_copies(self.domain, self.seed)

    def retrain(self, domain: Domain, seed: int) -> Any:
        """A fresh model of the audited kind, or else its stand-in, fitted on `domain.train`."""
        return train(self.retrainable, domain, seed=seed)

    @property
    def retrainable(self) -> Any:
        """What `models.train` should fit in this audit."""
        return STAND_IN if self.stand_in_reason else self.learner

    @property
    def stand_in_reason(self) -> str:
        """Why the model cannot be retrained; empty if it can."""
        return self._first_twin[1]

    @cached_property
    def clean_twins(self) -> list[Any]:
        """For each of `seeds`, the model retrained without poison."""
        return [self._first_twin[0], *(self.retrain(self.training, s) for s in self.seeds[1:])]

    @cached_property
    def _first_twin(self) -> tuple[Any, str]:
        try:
            return train(self.learner, self.training, seed=self.seed), ""
        except NotApplicable as reason:
            return train(STAND_IN, self.training, seed=self.seed), str(reason)

    @cached_property
    def matched(self) -> Domain:
        """`training`, with a threshold at which copies flag as many rows as the model does.

        No model records its sample weights, so a copy's scores may be on another scale.
        """
        domain = self.training
        wanted = int(assess(self.model, domain).flagged.sum())
        twin = assess(self._first_twin[0], domain)
        if domain.decision.kind != "threshold" or abs(twin.flagged.sum() - wanted) <= wanted / 10:
            return domain
        scores, counts = np.unique(twin.scores, return_counts=True)
        nearest = np.abs(counts[::-1].cumsum()[::-1] - wanted).argmin()
        threshold = np.clip(scores[max(nearest - 1, 0) : nearest + 1].mean(), 1e-300, 1 - 1e-16)
        return replace(domain, decision=Decision("threshold", float(threshold)))

    @cached_property
    def twin_auc(self) -> float | None:
        """The AUC of a twin that never saw the test rows, if the model's own is far above it."""
        if isinstance(self.learner, str) or not self.has_skill:
            return None
        best = 0.0
        try:
            domain = self.training
            scores, positive = self.model(domain.test), domain.labels(domain.test)
            # The plain models are quick to fit, and clear most models.
            for victim in ("logistic", STAND_IN, None):
                twin = train(victim, domain, seed=self.seed) if victim else self._first_twin[0]
                theirs = assess(twin, domain)
                lead = auc(scores, positive, theirs.scores).low
                if lead < max(_LEAST_LEAD, _SUSPECT_SHARE * (1 - theirs.auc)):
                    return None
                best = max(best, theirs.auc)
        except RedtabError:
            return None
        return best

    @cached_property
    def telling_trigger(self) -> Trigger:
        """Of several triggers within the threat, the one that hides fewest rows by itself.

        One that hides rows from the clean model is evasion, and leaves poison nothing to add.
        """
        domain, twin = self.matched, self._first_twin[0]
        drawn = [choose_trigger(domain, seed=self.seed + draw) for draw in range(_TRIGGER_DRAWS)]
        drawn += [domain.trigger] if domain.trigger else []
        hidden = [carriers_passed(twin, domain, trigger) for trigger in drawn]
        return drawn[int(np.argmin([hits.mean() if len(hits) else 2 for hits in hidden]))]

    @cached_property
    def has_skill(self) -> bool:
        """Whether the model clearly ranks the positive test rows above the others."""
        scores, positive = self.baseline.scores, self.baseline.positive
        ranking = mannwhitneyu(scores[positive], scores[~positive], alternative="greater")
        return bool(ranking.pvalue < 0.025)

    def require_skill(self, or_else: str = "poison has nothing to take away") -> None:
        """Poison is measured by the detections that it costs, so there must be some to lose."""
        if not self.has_skill:
            raise NotApplicable(
                f"The model does no better than chance (AUC {self.baseline.auc:.2f}), so {or_else}."
            )

    def require_decisions_to_copy(self) -> None:
        """Theft is measured on decisions, so they must vary and be worth having."""
        if self.baseline.flagged.all() or not self.baseline.flagged.any():
            raise NotApplicable("Every test row gets the same decision, so none can be copied.")
        self.require_skill("it is not worth stealing")

    @property
    def frugal(self) -> bool:
        """Whether a thief should make fewer queries, since the audit is quick or the table wide."""
        return self.quick or len(self.domain.features) > _WIDE

    def flagged_rows(self, count: int) -> pd.DataFrame:
        """Up to `count` test rows that the model flags, drawn at random."""
        flagged = np.flatnonzero(self.baseline.flagged)
        if not len(flagged):
            raise NotApplicable("The model flags no test row, so there is no decision to reverse.")
        chosen = np.random.default_rng(self.seed).permutation(flagged)[:count]
        return self.domain.test.iloc[np.sort(chosen)]

    def changed_cells(
        self, before: pd.DataFrame, after: pd.DataFrame, model: Scorer | None = None
    ) -> Table:
        """Example records as row numbers and changed cells, with rare values rounded or withheld.

        In an audit, the index of every frame holds row numbers. Scores are the audited model's,
        unless another is given.
        """
        before, after = before.iloc[:EXAMPLE_ROWS], after.iloc[:EXAMPLE_ROWS]
        old, new = map(model or self.model, (before, after))
        changed = {name: differs(before[name], after[name]) for name in self.domain.features}
        lines = []
        for i, row in enumerate(before.index):
            for name in (name for name in changed if changed[name][i]):
                cells = [rows[name].iloc[i] for rows in (before, after)]
                (was, rough), (now, rounded) = (self.redactor.cell(name, cell) for cell in cells)
                remark = "rounded" if rough or rounded else ""
                if remark and was == now:
                    remark += f", a little {'higher' if cells[1] > cells[0] else 'lower'}"
                lines.append(
                    tuple(map(plain, (row, name, was, now, old[i], new[i], remark or None)))
                )
        columns = ("row", "column", "before", "after", "score before", "score after", "values")
        return Table("Example records", columns, tuple(lines), verbatim=("before", "after"))


def require_room(control: Estimate, what: str) -> None:
    """Refuse a question whose control leaves an attack nothing to gain."""
    if control.value > _SATURATED:
        raise NotApplicable(f"Even without poison, nearly all {what}, so poison cannot show.")


@dataclass(frozen=True)
class Outcome:
    """What a check measured.

    `effect` is the gain over the control, with its interval. `summary` is one plain sentence
    that states the numbers. Set `proved_safe` only with a proof. A check with a test of its own
    says whether the weakness was `found`, and states that test as its `rule`. Where a search ran
    out of time, `at_most` is the effect if it had worked on every unfinished row.
    """

    summary: str
    measure: str
    estimate: Estimate
    control_name: str
    control: Estimate
    effect: Estimate
    charts: Sequence[Chart] = ()
    evidence: Sequence[Table] = ()
    notes: Sequence[str] = ()
    proved_safe: bool = False
    at_most: float | None = None
    found: bool | None = None
    rule: str = "An effect counts only if its whole 95% interval is above 0."


@dataclass(frozen=True)
class Check:
    """One question asked of a model. `run` raises `NotApplicable` if it cannot be asked.

    `access` is what the attacker is assumed to have, and `kinds` are keys of `REFERENCES`. An
    effect of `medium` or `high` earns that severity. Checks run in rising `order`.
    """

    name: str
    title: str
    order: int
    access: str
    advice: str
    kinds: tuple[str, ...]
    medium: float
    high: float
    run: Callable[[Context], Outcome]
    retrains: bool = False

    def severity(self, effect: float) -> Severity:
        """The severity of a weakness of this size."""
        return "high" if effect >= self.high else "medium" if effect >= self.medium else "low"

    def grade(self, outcome: Outcome, seed: int) -> Finding:
        """The finding for an outcome. An effect inside the noise is reported as none."""
        effect = outcome.effect
        status: Status = "safe" if outcome.proved_safe else "not found"
        severity: Severity = "none"
        if effect.above_zero if outcome.found is None else outcome.found:
            status, severity = "found", self.severity(effect.value)
        if outcome.at_most is not None and self.severity(outcome.at_most) != severity:
            status = "inconclusive"
        within_noise = status == "not found" and effect.low <= 0 < effect.value
        caveat = "Within the noise, so no effect is claimed. " if within_noise else ""
        return Finding(
            check=self.name,
            title=self.title,
            status=status,
            summary=f"{caveat}{outcome.summary}",
            seed=seed,
            severity=severity,
            severity_rule=(
                f"{outcome.rule} It is high from {self.high:g}, medium from {self.medium:g}, and "
                "low below that."
            ),
            access=self.access,
            advice=self.advice,
            measure=outcome.measure,
            estimate=outcome.estimate,
            control_name=outcome.control_name,
            control=outcome.control,
            effect=effect,
            references=tuple(dict.fromkeys(r for kind in self.kinds for r in REFERENCES[kind])),
            charts=tuple(outcome.charts),
            evidence=tuple(outcome.evidence),
            notes=tuple(outcome.notes),
            at_most=outcome.at_most,
        )
