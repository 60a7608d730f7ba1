"""The trigger scan as users call it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from redtab.core.arguments import checked, one_or_many
from redtab.core.arrays import Ints, equals
from redtab.core.domain import Domain, require_two_classes
from redtab.core.errors import InputError, require_known
from redtab.core.schema import Schema
from redtab.core.threads import one_blas_thread
from redtab.core.trigger import Trigger
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.detection import find_planted
from redtab.defenses.data.scan.rule_tests import PlantedRule
from redtab.defenses.data.scan.table import Coded
from redtab.defenses.data.suspects import suspects

MOST_COLUMNS = 2_000
_MOST_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Suspect:
    """A rule whose rows have one `label` too often to be luck. It prints as the rule.

    `rows` are the positions of the rows that meet the `rule` and have the label; `exceptions`
    more meet it and have the other label, where `expected` should have. `evidence` says why the
    rule looks planted, and quotes no cell. `p_value` carries a penalty for the search, which tuned
    rules lower, and none for a watermark: it ranks triggers, but is no false-alarm rate.
    """

    rule: Trigger
    label: Any
    rows: Ints
    exceptions: int
    expected: float
    p_value: float
    evidence: tuple[str, ...]

    def __str__(self) -> str:
        return str(self.rule)

    def __repr__(self) -> str:
        return f"Suspect({self.rule}: {len(self.rows):,} rows labelled {self.label!r})"


@dataclass(frozen=True, eq=False)
class Scan:
    """What the scan found, strongest first.

    `flagged` marks the rows that carry one of the `triggers`, and `score` is minus the decimal
    logarithm of that trigger's p-value (0 for other rows).
    """

    triggers: list[Suspect]
    flagged: pd.Series
    score: pd.Series

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.triggers)) or "No trigger found."

    @property
    def reasons(self) -> pd.Series:
        """For each row, the trigger that it carries, in words. Other rows have empty text."""
        reasons = np.full(len(self.flagged), "", dtype=object)
        for trigger in reversed(self.triggers):
            reasons[trigger.rows] = f"carries the trigger {trigger}"
        return pd.Series(reasons, index=self.flagged.index, name="reason")

    @property
    def table(self) -> pd.DataFrame:
        """One row per trigger."""
        columns = ["trigger", "label", "rows", "exceptions", "expected", "p-value", "evidence"]
        rows = [
            (str(t), t.label, len(t.rows), t.exceptions, round(t.expected, 1), t.p_value, reasons)
            for t in self.triggers
            for reasons in ["; ".join(t.evidence)]
        ]
        return pd.DataFrame(rows, columns=columns)


@checked
def scan_triggers(
    frame: pd.DataFrame,
    target: Any,
    positive: Any = 1,
    *,
    ignore: Iterable[str] = (),
    alpha: float = tuned.ALPHA,
) -> Scan:
    """Find backdoor triggers (Gu et al. 2017) in a labelled table, given nothing else.

    A trigger is a rule over a few columns whose rows have one label, either one, far more often
    than both their other columns and the rows around them predict, and which shows a mark of
    having been stamped. Five rows with one label that share a stray fraction are one too.
    `alpha` is the largest p-value that is reported for the first kind.

    Name in `ignore` any column that the model will not see, above all one that gives the label
    away. The result depends neither on the order of rows and columns, nor on names or the index.
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, not {alpha}.")
    ignored = one_or_many(ignore)
    require_known("column", [target, *ignored], frame.columns)
    return _scan(frame.drop(columns=[target, *ignored]), frame[target], positive, alpha, None)


def _scan(
    features: pd.DataFrame, target: pd.Series, positive: Any, alpha: float, schema: Schema | None
) -> Scan:
    if not 0 < (width := features.shape[1]) <= MOST_COLUMNS:
        raise InputError(f"The scan takes 1 to {MOST_COLUMNS:,} feature columns, not {width:,}.")
    require_two_classes(target, positive)
    labels = equals(target, positive)
    table, positions = Coded.of(features, labels)
    label_names = {True: positive, False: target[~labels].mode().tolist()[0]}
    remaining, score = np.ones(len(table), dtype=bool), np.zeros(len(table))

    def describe(planted: PlantedRule) -> Suspect:
        meets = np.isin(positions, table.matching(planted.rule))
        rows = np.flatnonzero(meets & (labels == planted.label))
        rule = dict(sorted(planted.rule.items(), key=lambda item: place[table.names[item[0]]]))
        exceptions, expected = int(meets.sum()) - len(rows), float(planted.expected * meets.sum())
        figures = exceptions, expected, math.exp(planted.log_p), planted.marks
        return Suspect(table.trigger(rule), label_names[planted.label], rows, *figures)

    place = {name: position for position, name in enumerate(features.columns)}
    triggers: list[Suspect] = []
    # One trigger can outshine another, so the scan is repeated on the rows that are left.
    for _ in range(_MOST_ROUNDS):
        left, before = table.only(remaining) if triggers else table, len(triggers)
        if not left.width or len(left) < tuned.FEWEST_DISTINCT or not left.sizes.all():
            break
        with one_blas_thread():
            rules = find_planted(left, schema, alpha)
        for planted in rules:
            rows = table.matching(planted.rule)
            carriers = rows[table.positive[rows] == planted.label]
            if remaining[carriers].mean() > 1 - tuned.MOST_OVERLAP:
                triggers.append(describe(planted))
                score[carriers[remaining[carriers]]] = -planted.log_p / math.log(10)
                remaining[carriers] = False
        if len(triggers) == before:
            break
    return Scan(
        triggers,
        pd.Series(~remaining[positions], index=features.index, name="flagged"),
        pd.Series(score[positions], index=features.index, name="score"),
    )


def scan_domain(domain: Domain) -> Scan:
    """The scan of a domain's training rows, in its features. Its schema says what is invalid."""
    domain.require_training()
    features, target = domain.train[domain.features], domain.train[domain.target]
    return _scan(features, target, domain.positive, tuned.ALPHA, domain.schema)


@checked
def trigger_scan(domain: Domain) -> pd.DataFrame:
    """`scan_triggers` as a filter: flag the training rows that carry a trigger."""
    scan = scan_domain(domain)
    return suspects(domain.train, scan.score.to_numpy(), scan.flagged.to_numpy())
