"""Whether a rule's values occur together by nature."""

import numpy as np
from scipy.special import kl_div

from redtab.core.arrays import Ints
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.table import Coded, Rule, mixed, tally, within, without

_TESTED_CONDITIONS = 5
_ENOUGH_ROWS = 50_000


def cooccurrence(table: Coded, rule: Rule, needed: float) -> tuple[int, float] | None:
    """The rule's rivals and the rows expected, if more rows meet it by `needed` nats.

    Rivals are other combinations of values in the same columns that stand out nearly as much.
    Columns that are tied by nature, such as a price and its tax, have many. The figures are those
    of the condition that goes least naturally with the others.
    """
    size, found = len(table.matching(rule)), []
    rarest = sorted(rule, key=lambda column: table.count(column, *rule[column]).sum())
    for column in rarest[:_TESTED_CONDITIONS]:
        expected = _spike(table, rule) if len(rule) == 1 else _by_chance(table, rule, column)
        natural = tuned.NATURAL_LIFT * expected
        if size > natural and kl_div(size, natural) >= needed:
            rivals = _rivals(table, rule, column, size, size / expected)
            found.append((rivals, expected))
            if not rivals:
                break
    return min(found, key=lambda one: one[0], default=None)


def _by_chance(table: Coded, rule: Rule, column: int) -> float:
    """How many of the rows that meet the other conditions would meet the one on `column`.

    It is the most that any of these predicts: independence, the values just beside the
    condition, and each other condition as it goes with this one outside the group.
    """
    cells = table.codes[:, column][table.matching(without(rule, column))]
    held, group = table.count(column, *rule[column]).sum(), len(table.matching(rule))
    expected = [len(cells) * held / len(table)]
    # Correlated columns crowd the values on both sides of a condition; a stamp leaves them empty.
    for low, high in _surroundings(table, column, rule[column])[1:]:
        beside = within(cells, low, high).sum() - group
        expected.append(held * beside / (table.count(column, low, high).sum() - held + tuned.DOUBT))
    for other in rule.keys() - {column}:
        for ends in _surroundings(table, other, rule[other])[:2]:
            both = len(table.matching({other: ends, column: rule[column]})) - group
            outside = table.count(other, *ends).sum() - group
            expected.append(len(cells) * both / (outside + tuned.DOUBT))
    return float(max(expected))


def _surroundings(table: Coded, column: int, ends: tuple[int, int]) -> list[tuple[int, int]]:
    """A condition and then, if it is on amounts, the same a little wider and much wider."""
    if not table.ordered[column] or ends[1] == table.gap[column]:
        return [ends]
    share = table.count(column, *ends).sum() / len(table)
    return [ends, *(table.widened(column, *ends, reach) for reach in (share / 4, max(share, 0.02)))]


def _spike(table: Coded, rule: Rule) -> float:
    """For a rule of one amount, the number of rows that the amounts around it have.

    Oversampling by interpolation (SMOTE) surrounds every real value with invented ones that a
    single row holds. The class that it leaves alone is a large one, and shows the real values.
    """
    ((column, (low, high)),) = rule.items()
    if not (table.ordered[column] and low == high < table.gap[column]):
        return float(len(table))
    codes = np.delete(np.arange(table.gap[column]), low)
    counts = table.count(column, codes, codes)
    real = counts.any(axis=0)
    for held in counts[table.sizes >= tuned.LARGE_CLASS * len(table)] > 0:
        real = held if held.sum() < tuned.REAL_VALUES * real.sum() else real
    place, reach = np.searchsorted(codes[real], low), tuned.NEARBY_VALUES
    around = counts.sum(axis=0)[real][max(place - reach, 0) : place + reach - 1]
    return float(around.mean() if len(around) >= reach - 1 else len(table))


def _rivals(table: Coded, rule: Rule, column: int, size: int, lift: float) -> int:
    """How many other cells of the rule's shape are nearly as full, and as far beyond chance."""
    # A large group shows in the first rows, which are a random sample, and so do its rivals.
    rows = min(len(table), max(_ENOUGH_ROWS, 50 * len(table) // size))
    size = size * rows // len(table)
    keys = {c: mixed(_cells(table, c, *rule[c])[table.codes[:rows, c]] + (c << 32)) for c in rule}
    whole = sum(keys.values(), np.zeros(rows, dtype=np.uint64))
    counts, expected = tally(whole), np.full(rows, size / lift)
    if len(rule) > 1:
        expected = tally(whole - keys[column]) * tally(keys[column]) / rows
    rival = counts >= max(tuned.FEWEST_ROWS, size / tuned.RIVAL_SIZE)
    rival &= counts >= expected * lift**tuned.RIVAL_LIFT
    own = table.matching(rule)
    rival[own[own < rows]] = False
    # Wide cells have room for few rivals. If those hold much of the table, the tie is natural.
    crowded = len(rule) > 1 and rival.sum() > (rows - size) / 3
    return max(len(np.unique(whole[rival])), tuned.MOST_RIVALS + 1 if crowded else 0)


def _cells(table: Coded, column: int, low: int, high: int) -> Ints:
    """Each code's cell, when a column is cut into single values, or ranges like the given one."""
    codes = np.arange(table.gap[column] + 1)
    if low == high:
        return codes
    held, before = table.count(column, low, high).sum(), table.count(column, 0, low - 1).sum()
    cells = (table.quantile(column, codes) * len(table) - before) // held
    return np.asarray(cells - cells.min(), dtype=np.int64)
