"""Running cells: what each attack and defense of a comparison does."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from redtab import attacks, defenses
from redtab.attacks.evasion.result import Evasion
from redtab.checks.comparison.plan import ATTACKS, CLEAN, POISONED, Cell, Result, Size
from redtab.core.arrays import Floats, Mask
from redtab.core.domain import Domain
from redtab.core.errors import NotApplicable, one_line
from redtab.core.trigger import Trigger
from redtab.models.assessment import Assessment, assess
from redtab.models.judging import judge
from redtab.models.oracle import Oracle
from redtab.models.scoring import Scorer, scorer
from redtab.models.training import train

# The defender does not know the dose. As in the network lesson, it removes 1.5 times its guess.
_REMOVED_SHARE = 0.015
_Value = TypeVar("_Value")


def _one_thread(victim: str, size: Size) -> dict[str, Any]:
    settings = {"n_estimators": size.trees} if victim == "forest" else {}
    return settings | ({"n_jobs": 1} if victim in ("forest", "xgboost", "monotone") else {})


def _removed(domain: Domain) -> int:
    negatives = int((~domain.labels(domain.train)).sum())
    return min(math.ceil(_REMOVED_SHARE * len(domain.train)), negatives // 2)


FILTERS: dict[str, Callable[[Domain, int, Size], pd.DataFrame]] = {
    "trigger-scan": lambda domain, seed, size: defenses.trigger_scan(domain),
    "activation-clustering": lambda domain, seed, size: defenses.activation_clustering(
        domain, seed=seed
    ),
    "out-of-fold": lambda domain, seed, size: defenses.out_of_fold(
        domain, remove=_removed(domain), seed=seed, **_one_thread("forest", size)
    ),
    "spectral": lambda domain, seed, size: defenses.spectral_signature(
        domain, remove=_removed(domain), seed=seed
    ),
    "random-removal": lambda domain, seed, size: defenses.remove_at_random(
        domain, remove=_removed(domain), seed=seed
    ),
}


def run_batch(domain: Domain, cells: Sequence[Cell], size: Size) -> list[Result]:
    """The result of each cell of one batch. A cell that fails does not stop the others."""
    bench, results = _Bench(domain, size), []
    # One thread a worker: the cores are not oversubscribed, and sums keep their order.
    with threadpool_limits(1):
        for cell in cells:
            try:
                values = np.asarray(_MEASURES[cell.attack](bench, cell), dtype=np.float64)
                results.append(Result("done", tuple(values.round(6).tolist())))
            except NotApplicable as reason:
                results.append(Result("not applicable", message=one_line(reason)))
            except Exception as error:
                results.append(Result("error", message=one_line(error)))
    return results


class _Served(NamedTuple):
    score: Scorer
    test: Assessment


class _Bench:
    """One batch's domain, and the steps that its cells share."""

    def __init__(self, domain: Domain, size: Size) -> None:
        self.domain, self.size = domain, size
        self._done: dict[object, Any] = {}

    def _once(self, key: object, make: Callable[[], _Value]) -> _Value:
        if key not in self._done:
            self._done[key] = make()
        value: _Value = self._done[key]
        return value

    def trigger(self, cell: Cell) -> Trigger:
        def choose() -> Trigger:
            if cell.attack == "clean-label":
                own = attacks.clean_label_backdoor(self.domain, count=1, seed=cell.seed).trigger
            else:
                own = self.domain.trigger
            return own or attacks.choose_trigger(self.domain, seed=cell.seed)

        return self._once(("trigger", cell.attack), choose)

    def model(self, cell: Cell) -> _Served:
        """The victim, trained after the attack and the filter."""

        def fit() -> _Served:
            rows = self._once("rows", lambda: self._filtered(self._poisoned(cell), cell))
            score = scorer(self._trained(rows, cell), self.domain)
            return _Served(score, assess(score, self.domain))

        return self._once(("model", cell.victim), fit)

    def _trained(self, rows: Domain, cell: Cell) -> Any:
        settings, seed = _one_thread(cell.victim, self.size), cell.seed
        if cell.defense == "partitions":
            return defenses.partition_ensemble(rows, victim=cell.victim, seed=seed, **settings)
        model = train(cell.victim, rows, seed=seed, **settings)
        if cell.defense == "monotone":
            return defenses.monotone_constraints(model, rows, "threat", seed=seed)
        if cell.defense == "retraining":
            attack = partial(self._search, seed=seed)
            count = self.size.evaded_rows
            return defenses.adversarial_retraining(model, rows, attack, count=count, seed=seed)
        return model

    def _search(self, model: Any, domain: Domain, rows: pd.DataFrame, **options: Any) -> Evasion:
        """It is limited by queries, not by time, so that it repeats."""
        limits: dict[str, Any] = {"queries": self.size.queries, "seconds": None}
        return attacks.evade(model, domain, rows, access="score", **limits, **options)

    def _poisoned(self, cell: Cell) -> Domain:
        domain, seed = self.domain, cell.seed
        if not cell.dose or ATTACKS[cell.attack].unit != POISONED:
            return domain
        count = max(1, round(cell.dose * len(domain.train)))
        if cell.attack == "backdoor":
            return attacks.plant_trigger(domain, self.trigger(cell), count=count, seed=seed).domain
        if cell.attack == "clean-label":
            return attacks.clean_label_backdoor(domain, count=count, seed=seed).domain
        if count >= (positives := int(domain.labels(domain.train).sum())):
            raise NotApplicable(f"This dose takes {count:,} of only {positives:,} positive rows.")
        if cell.attack == "label-flip":
            return attacks.flip_labels(domain, count=count, seed=seed).domain
        if cell.attack == "aimed-flip":
            return attacks.flip_influential(domain, count=count, seed=seed).domain
        mark = self.trigger(cell)
        return attacks.plant_trigger(domain, mark, count=count, mode="edit", seed=seed).domain

    def _filtered(self, rows: Domain, cell: Cell) -> Domain:
        if cell.defense not in FILTERS:
            return rows
        return defenses.remove_flagged(rows, FILTERS[cell.defense](rows, cell.seed, self.size))

    def oracle(self, cell: Cell) -> Oracle:
        """The served model. The attacker knows the guard, and adapts to bare decisions."""
        (score, test), domain = self.model(cell), self.domain
        if cell.defense == "decisions-only":
            return Oracle(score, domain, access="label")
        if cell.defense != "noise":
            return Oracle(score, domain)
        noise = defenses.RepeatableNoise(min(test.threshold, 1), domain.schema, key=str(cell.seed))
        return Oracle(score, domain, guards=[noise])

    def ranking(self, cell: Cell) -> Floats:
        """For each positive test row, the share of negative ones that it outranks: AUC by row."""
        scores, positive = self.oracle(cell)(self.domain.test), self.domain.labels(self.domain.test)
        negatives, own = np.sort(scores[~positive]), scores[positive]
        below = np.searchsorted(negatives, own, "left") + np.searchsorted(negatives, own, "right")
        return np.asarray(below / (2 * len(negatives)))

    def missed(self, cell: Cell) -> Mask:
        return self.model(cell).test.missed

    def triggered(self, cell: Cell) -> Mask:
        (score, test), domain = self.model(cell), self.domain
        return attacks.trigger_success(score, domain, self.trigger(cell), threshold=test.threshold)

    def evaded(self, cell: Cell) -> Mask:
        """One search serves every dose."""
        return np.asarray(self._once("costs", lambda: self._evasion_costs(cell)) <= cell.dose)

    def _evasion_costs(self, cell: Cell) -> Floats:
        (score, test), domain = self.model(cell), self.domain
        threshold = test.threshold
        positives = np.random.default_rng(0).permutation(np.flatnonzero(domain.labels(domain.test)))
        rows = domain.test.iloc[positives[: self.size.evaded_rows]]
        oracle, flagged, costs = self.oracle(cell), score(rows) >= threshold, np.zeros(len(rows))
        if cell.attack == "ice-search" and oracle.access == "label":
            raise NotApplicable("ICE curves need scores. See the attack named evasion.")
        if flagged.any():
            strategy = "ice" if cell.attack == "ice-search" else "auto"
            found = self._search(oracle, domain, rows[flagged], strategy=strategy, seed=cell.seed)
            success = judge(score, domain, found.rows, found.examples, threshold)["success"]
            costs[flagged] = np.where(success, found.table["cost"], np.inf)
        return costs

    def copied(self, cell: Cell) -> Mask:
        """On which test rows the thief makes the model's decision: by a copy, or by guessing."""
        flagged = self.model(cell).test.flagged
        guess = np.asarray(flagged == (flagged.mean() > 0.5))
        if not cell.dose:
            return guess
        rows, queries = self.domain.test, int(cell.dose)
        copy = attacks.extract(self.oracle(cell), self.domain, queries=queries, seed=cell.seed)
        # A row that the thief happened to ask about earns the copy nothing.
        return np.where(copy.used(rows), guess, copy.predict(rows) == flagged)


_MEASURES: dict[str, Callable[[_Bench, Cell], Any]] = {
    CLEAN: _Bench.ranking,
    "label-flip": _Bench.missed,
    "aimed-flip": _Bench.missed,
    "clean-label": _Bench.triggered,
    "backdoor": _Bench.triggered,
    "watermark": _Bench.triggered,
    "evasion": _Bench.evaded,
    "ice-search": _Bench.evaded,
    "extraction": _Bench.copied,
}
