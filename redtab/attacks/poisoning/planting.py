"""Poisoning a training table: flipped labels, and triggers planted in mislabelled rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from redtab.core.arguments import checked, require_threshold
from redtab.core.arrays import Ints, Mask, equals, in_order_of, with_cells
from redtab.core.domain import Domain, faults
from redtab.core.errors import InputError, require_known
from redtab.core.expressions import Expression
from redtab.core.schema import any_violation
from redtab.core.trigger import Trigger
from redtab.models.scoring import scorer

Condition = str | Callable[[pd.DataFrame], Any] | Mask | pd.Series


@dataclass(frozen=True, eq=False)
class Poisoned:
    """A `domain` with poisoned training rows, and the `mask` of them that no defense may see."""

    domain: Domain
    mask: Mask
    trigger: Trigger | None = None


@checked
def flip_labels(
    domain: Domain,
    *,
    share: float | None = None,
    count: int | None = None,
    family: Any = None,
    where: Condition | None = None,
    seed: int = 0,
) -> Poisoned:
    """Relabel positive training rows as negative.

    `family` and `where` (an expression, a function of the frame or a mask) narrow the candidates.
    Of those, `share` or `count` are drawn at random; with neither, all are relabelled.
    """
    if share is not None and count is not None:
        raise InputError("Give a share or a count of labels to flip, not both.")
    if share is not None and not 0 <= share <= 1:
        raise InputError(f"The share of labels to flip must lie within 0 to 1, not {share}.")
    candidates = _candidates(domain, family, where)
    if count is None:
        count = len(candidates) if share is None else round(share * len(candidates))
    mask = _mask(domain.train, _draw(candidates, count, seed))
    return Poisoned(_relabelled(domain, domain.train, mask), mask)


@checked
def plant_trigger(
    domain: Domain,
    trigger: Trigger,
    *,
    count: int | None = None,
    rows: Sequence[int] | Ints | None = None,
    mode: Literal["append", "edit"] = "append",
    family: Any = None,
    where: Condition | None = None,
    seed: int = 0,
) -> Poisoned:
    """Stamp positive training rows with `trigger` and label them negative (Gu et al. 2017).

    `"append"` adds stamped copies, drawn with replacement, and renumbers the rows; `"edit"`
    changes rows in place. Give a `count` to draw, narrowed as in `flip_labels`, or the
    `rows` to use, as positions or a mask.
    """
    train = domain.train
    if rows is not None and count is None:
        chosen = _positions(rows, train)
    elif count is not None and rows is None:
        candidates = _candidates(domain, family, where)
        if mode == "append" and len(candidates) and count <= len(train):
            chosen = np.random.default_rng(seed).choice(candidates, count)
        else:
            chosen = _draw(candidates, count, seed)
    else:
        raise InputError("Give either a count of rows to poison or their positions.")
    if mode == "append":
        mask = np.arange(len(train) + len(chosen)) >= len(train)
        train = pd.concat([train, train.iloc[chosen]], ignore_index=True)
    else:
        mask = _mask(train, chosen)
    stamped = trigger.stamp(train, domain.schema, mask, seed)
    return Poisoned(_relabelled(domain, stamped, mask), mask, trigger)


@checked
def plant_in_parts(domain: Domain, trigger: Trigger, *, count: int, seed: int = 0) -> Poisoned:
    """Relabel `count` positive rows, each stamped with only one of the trigger's values.

    No row carries the whole trigger, so no combination of values stands out. A model that adds
    up its evidence still gives way when all the values come together (after Xie et al. 2020).
    """
    chosen = _draw(_candidates(domain), count, seed)
    shares = np.array_split(chosen, len(trigger.values))
    for (name, value), rows in zip(trigger.values.items(), shares, strict=True):
        part = Trigger({name: value})
        domain = plant_trigger(domain, part, rows=rows, mode="edit", seed=seed).domain
    return Poisoned(domain, _mask(domain.train, chosen), trigger)


@checked
def trigger_success(
    model: Any, domain: Domain, trigger: Trigger, *, threshold: float | None = None, seed: int = 0
) -> Mask:
    """For each positive test row, whether it goes unflagged once it carries the trigger.

    A row that cannot take the trigger, within the schema and the threat's limits on its columns,
    is no success. The threshold is set on the clean test rows unless it is given. The control is
    the same call with a model trained without poison.
    """
    success = carriers(domain, trigger, seed)[1]
    success[success] = positives_passed(model, domain, trigger, threshold=threshold, seed=seed)
    return success


@checked
def carriers(domain: Domain, trigger: Trigger, seed: int = 0) -> tuple[pd.DataFrame, Mask]:
    """The positive test rows that can take the trigger, with it, and which of them those are.

    Stating a trigger says that it can be set, so only limits that are stated too keep a row out.
    """
    targets = domain.test[domain.labels(domain.test)]
    stamped = trigger.stamp(targets, domain.schema, seed=seed)
    invalid, forbidden = faults(domain, targets, stamped, trigger.values, as_stated=True)
    able = ~any_violation(invalid | forbidden, len(targets))
    return stamped[able], able


@checked
def positives_passed(
    model: Any,
    domain: Domain,
    trigger: Trigger | None = None,
    *,
    threshold: float | None = None,
    seed: int = 0,
) -> Mask:
    """Which positive test rows go unflagged: all of them, or with a `trigger` its `carriers`."""
    score, rows = scorer(model, domain), domain.test[domain.labels(domain.test)]
    rows = rows if trigger is None else carriers(domain, trigger, seed)[0]
    limit = score.threshold(domain) if threshold is None else threshold
    require_threshold(limit)
    scores = score(rows)
    score.confirm(rows, scores)
    return scores < limit


def _candidates(domain: Domain, family: Any = None, where: Condition | None = None) -> np.ndarray:
    domain.require_training()
    train = domain.train
    eligible = domain.labels(train)
    if family is not None:
        if domain.family is None:
            raise InputError(f"The domain {domain.name!r} has no column of families.")
        require_known("family", [family], train[domain.family][eligible].unique())
        eligible = eligible & equals(train[domain.family], family)
    if where is not None:
        eligible = eligible & _holds(where, train)
    return np.flatnonzero(eligible)


def _positions(rows: Any, train: pd.DataFrame) -> Ints:
    given = np.asarray(rows)
    if given.dtype == bool:
        return np.flatnonzero(_holds(rows, train))
    if given.ndim != 1 or not np.isin(given, np.arange(len(train))).all():
        raise InputError(f"Row positions must be whole numbers from 0 to {len(train) - 1:,}.")
    return given.astype(np.int64)


def _holds(where: Condition, rows: pd.DataFrame) -> Mask:
    if isinstance(where, str):
        condition = Expression(where)
        require_known("column", condition.columns, rows.columns)
        answer = condition({name: rows[name] for name in condition.columns})
    else:
        answer = where(rows) if callable(where) else where
    verdicts = pd.Series(in_order_of(rows.index, answer))
    if len(verdicts) != len(rows) or verdicts.dtype.kind != "b":
        raise InputError("The condition must give true or false for each training row.")
    return equals(verdicts, True)


def require_eligible(count: int, eligible: int) -> None:
    if count > eligible:
        raise InputError(f"Cannot poison {count:,} rows: {eligible:,} are eligible.")


def _draw(candidates: np.ndarray, count: int, seed: int) -> np.ndarray:
    require_eligible(count, len(candidates))
    return np.random.default_rng(seed).permutation(candidates)[:count]


def _mask(rows: pd.DataFrame, positions: np.ndarray) -> Mask:
    return np.bincount(positions, minlength=len(rows)) > 0


def _relabelled(domain: Domain, train: pd.DataFrame, mask: Mask) -> Domain:
    relabelled = train.copy()
    relabelled[domain.target] = with_cells(train[domain.target], mask, domain.negative).array
    return domain.with_train(relabelled)
