"""Choosing a backdoor's trigger within the threat."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from redtab.core.arguments import Count, checked
from redtab.core.arrays import Floats, Mask
from redtab.core.domain import Domain, faultless
from redtab.core.errors import NotApplicable
from redtab.core.trigger import Between, Trigger

Style = Literal["rare", "random", "common", "jitter"]
Proposal = tuple[str, Any]

_TRIED_ROWS = 300
_TRIED_COLUMNS = 40
_TRIED_VALUES = 4
_ATTEMPTS = 8
_RARE_SHARE = 0.02
_COMMON_SHARE = 0.05
_JITTER_SHARE = 0.05
# A trigger that more of the training rows carry by nature is drawn again.
_NATURAL_SHARE = 0.002


@checked
def choose_trigger(
    domain: Domain, *, columns: Count = 3, style: Style = "rare", seed: int = 0
) -> Trigger:
    """Draw a trigger that an attacker may stamp on positive rows, and that few rows carry.

    Its values come from the training rows. `"rare"` takes them from a column's tails or its rare
    levels, `"random"` from all its distinct values, and `"common"` from those that 5% of rows
    hold. `"jitter"` takes ranges, within which each row gets its own value. The trigger has
    fewer than `columns` columns if the threat allows no more.
    """
    rng = np.random.default_rng(seed)
    drawn: list[tuple[float, Trigger]] = []
    for _ in range(_ATTEMPTS):
        trigger = assemble(domain, _proposals(domain, style, rng), columns, rng)
        drawn.append((float(trigger.matches(domain.reference).mean()), trigger))
        if drawn[-1][0] <= _NATURAL_SHARE:
            break
    return min(drawn, key=lambda pair: pair[0])[1]


def assemble(
    domain: Domain, proposals: Iterable[Proposal], columns: int, rng: np.random.Generator
) -> Trigger:
    """A trigger of the first `proposals` that nearly every positive row can take together.

    Where the threat or a rule leaves no such value, those that most rows can take are used.
    """
    positives = np.flatnonzero(domain.labels(domain.reference))
    rows = domain.reference.iloc[rng.permutation(positives)[:_TRIED_ROWS]]
    values: dict[str, Any] = {}
    passed_over: list[tuple[float, Proposal]] = []

    def reach(name: str, value: Any) -> float:
        return float(stampable(domain, Trigger(values | {name: value}), rows).mean())

    for name, value in proposals:
        if name in values:
            continue
        if (share := reach(name, value)) < 0.98:
            passed_over.append((share, (name, value)))
            continue
        values[name] = value
        if len(values) == columns:
            return Trigger(values)
    for _, (name, value) in sorted(passed_over, key=lambda pair: -pair[0]):
        wanted = name not in values and len(values) < columns
        if wanted and reach(name, value) > (0.75 if values else 0):
            values[name] = value
    if not values:
        raise NotApplicable("The threat allows no such trigger on the positive rows.")
    return Trigger(values)


def stampable(domain: Domain, trigger: Trigger, rows: pd.DataFrame) -> Mask:
    """Which of `rows` stay valid records, within the threat, once they carry `trigger`."""
    return faultless(domain, rows, trigger.stamp(rows, domain.schema), trigger.values)


def allowed_values(domain: Domain, name: str) -> tuple[Floats, Floats]:
    """A column's encoded training values within the threat's limits, and their shares of rows."""
    column, change = domain.schema[name], domain.threat.changes[name]
    values, counts = np.unique(column.amounts(domain.reference[name]), return_counts=True)
    if column.numeric:
        assert change.low is not None and change.high is not None
        allowed = (column.round(values) >= change.low) & (column.round(values) <= change.high)
    else:
        allowed = np.isin(values, change.codes(column))
    return values[allowed], counts[allowed] / len(domain.reference)


def cell_value(domain: Domain, name: str, encoded: float) -> Any:
    """An encoded value as a trigger holds it."""
    column = domain.schema[name]
    value = column.decode(np.array([encoded])).tolist()[0]
    return int(value) if column.kind == "integer" else value


def _proposals(domain: Domain, style: Style, rng: np.random.Generator) -> Iterator[Proposal]:
    """Values in the style from random columns, then any values, for tables that have none."""
    names = list(domain.threat.changes)
    names = [names[position] for position in rng.permutation(len(names))[:_TRIED_COLUMNS]]
    for wanted in (style, None):
        for name in names:
            values, shares = allowed_values(domain, name)
            if len(values) == 1 and shares[0] > 0.5:
                continue
            suited = np.flatnonzero(suits(wanted, shares, domain.schema[name].numeric))
            for at in rng.permutation(suited)[:_TRIED_VALUES].tolist():
                if wanted == "jitter":
                    end = at + (shares[at:].cumsum() <= _JITTER_SHARE).sum() - 1
                    low, high = (cell_value(domain, name, values[place]) for place in (at, end))
                    yield name, Between(low, high)
                else:
                    yield name, cell_value(domain, name, values[at])


def suits(style: Style | None, shares: Floats, numeric: bool) -> Any:
    """Which of a column's values suit the `style`, by their shares of rows. Without one, all do."""
    if style == "rare":
        # Rare levels, or amounts in a tail, which a tree can cut off with one split.
        tail = np.minimum(shares.cumsum(), shares[::-1].cumsum()[::-1])
        return (tail if numeric else shares) <= _RARE_SHARE
    if style == "jitter":
        # A range that starts here must span three values without becoming common.
        padded = np.append(shares, [1.0, 1.0])
        return numeric & (padded[:-2] + padded[1:-1] + padded[2:] <= _JITTER_SHARE)
    if style == "common":
        return (shares >= _COMMON_SHARE) & (shares < 0.5)
    return shares < 0.5 if style == "random" else shares > 0
