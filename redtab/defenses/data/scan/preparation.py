"""Whether a rule only picks out what the ordinary preparation of data leaves behind.

Rows whose missing values were filled in, or left empty, look stamped: they share values, and
nothing else. Often they share a label too, since a missing value says something about risk. Capped
values count as filled. Oversampling by interpolation (SMOTE) invents values that occur once.
"""

import re

import numpy as np

from redtab.core.arrays import Floats, Ints
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.refinement import core
from redtab.defenses.data.scan.table import Coded, Rule, has_range, tally

_CODE_FOR_MISSING = re.compile(
    r"(0|-[19]|-?99+\d?)(\.[09]+)?"
    r"|\W*(missing\w*|unk\w*|undefined|n/?a|nan|none|null|other|not .*|)\W*",
    re.IGNORECASE,
)


def explained_by_filling(table: Coded, rule: Rule, label: bool) -> bool:
    """Whether some conditions are on fill values, and the others add nothing unusual to them."""
    filled = {column: rule[column] for column in rule if is_filled(table, rule, column, label)}
    filled |= {column: rule[column] for column in rule if _is_indicator(table, rule, column)}
    rest = {column: ends for column, ends in rule.items() if column not in filled}
    if not filled or not rest:
        return bool(filled)
    carriers, with_fill, with_rest, everyone = (
        int((table.positive[table.matching(part)] == label).sum())
        for part in (rule, filled, rest, {})
    )
    usual = (with_rest - carriers) / max(everyone - carriers, 1)
    # Values may be missing in one segment alone, such as a sales channel, or be filled by segment.
    by_level = all(not table.ordered[c] or table.gap[c] <= tuned.FEW_LEVELS for c in rest)
    smallest = tuned.SMALLEST_GROUP if by_level else tuned.SMALLEST_BAND
    in_segment = 2 * carriers >= with_fill and usual >= smallest
    return in_segment or carriers <= tuned.MOST_LIFT_BESIDE_FILL * usual * with_fill


def is_filled(table: Coded, rule: Rule, column: int, label: bool) -> bool:
    """Whether most of a rule's rows hold, in `column`, a value that imputation puts in."""
    code, share = _commonest(table, rule, column)
    if share < 0.5:
        return False
    if code == table.gap[column] or _CODE_FOR_MISSING.fullmatch(str(table.values[column][code])):
        return True
    # A rule of one condition also takes the rows that made its value the mode.
    if len(rule) == 1 and code == _commonest(table, {}, column)[0]:
        return True
    # Among amounts that seldom repeat, only filling puts one value on rows of both labels.
    rows = table.matching(rule | {column: (code, code)})
    seldom = table.gap[column] > tuned.SELDOM_REPEATED * len(table)
    if seldom and (table.positive[rows] != label).sum() >= tuned.FEWEST_ROWS:
        return True
    return _is_bound(table, column, code) or is_statistic(table, rule, column, label)


def is_statistic(table: Coded, rule: Rule, column: int, label: bool) -> bool:
    """Whether a rule's value in `column` is typical of the other rows, or of a group it names."""
    code, outside = _commonest(table, rule, column)[0], table.codes[:, column] < table.gap[column]
    outside[table.matching(rule)] = False
    groups = [{}, *({other: ends} for other, ends in rule.items() if other != column)]
    return any(
        _is_typical(table, column, code, group, label)
        for group in (rows[outside[rows]] for rows in map(table.matching, groups))
        if len(group) >= tuned.SMALLEST_GROUP * len(table)
    )


def _commonest(table: Coded, rule: Rule, column: int) -> tuple[int, float]:
    counts = np.bincount(table.codes[table.matching(rule), column])
    return int(counts.argmax()), float(counts.max() / counts.sum())


def _is_bound(table: Coded, column: int, code: int) -> bool:
    """Whether a value is the lowest, as a floor or a constant such as -1 is, or a cap."""
    if not table.ordered[column]:
        return False
    amounts = table.amounts(column)
    if code != len(amounts) - 1 or code <= tuned.NEARBY_VALUES:
        return code == 0
    below, near = amounts[code - 1], amounts[code - 1 - tuned.NEARBY_VALUES]
    common = table.count(column, code, code).sum() >= tuned.FEWEST_CAPPED * len(table)
    return bool(common and amounts[code] - below <= below - near)


def _is_typical(table: Coded, column: int, code: int, group: Ints, label: bool) -> bool:
    """Whether a value is the mode, median or mean of a group, or of its rows with `label`.

    Resampling the classes moves a statistic away from that of the class that was the larger.
    """
    cells, positive = table.codes[group, column], table.positive[group]
    classes = cells[~positive], cells[positive]
    large = [own for own in classes if len(own) / len(cells) >= tuned.LARGE_CLASS]
    for samples in ([cells, *large], [classes[label]]):
        if not len(samples[0]):
            continue
        for counts in (np.bincount(sample, minlength=code + 1) for sample in samples):
            if counts[code] >= tuned.NEAR_MODE * counts.max():
                return True
        if table.ordered[column]:
            value = (amounts := table.amounts(column))[code]
            ends = np.array([_centres(amounts[sample], value) for sample in samples])
            if ((ends.min(axis=(0, 2)) <= value) & (value <= ends.max(axis=(0, 2)))).any():
                return True
    return False


def _centres(sample: Floats, value: float) -> Floats:
    """The median's and the mean's range: two standard errors, and rounding for a whole `value`."""
    error = len(sample) ** -0.5
    reach = 2 * error * sample.std() + 0.5 * (value % 1 == 0)
    median = np.quantile(sample, np.clip([0.5 - error, 0.5 + error], 0, 1))
    return np.array([median, [sample.mean() - reach, sample.mean() + reach]])


def _is_indicator(table: Coded, rule: Rule, column: int) -> bool:
    """Whether a condition is on a flag that nearly always comes with another of the conditions."""
    own = {column: rule[column]}
    both = (len(table.matching(own | {other: rule[other]})) for other in rule.keys() - {column})
    least = tuned.INDICATOR * table.count(column, *rule[column]).sum()
    return table.gap[column] == 2 and any(count >= least for count in both)


def among_real_rows(table: Coded, rule: Rule, label: bool, expected: Floats) -> Floats:
    """The `expected` chances of the other label, given that rows hold values that repeat.

    A rule of exact values leaves invented rows out, and so has fewer of their label than expected.
    """
    repeated = np.ones(len(table), dtype=bool)
    for column, (low, high) in rule.items():
        if low == high:
            repeated &= tally(table.codes[:, column]) > 1
    own, other = (repeated[table.positive == c].mean() for c in (label, not label))
    factor = np.clip(other / own, 0.01, 1) if own >= tuned.REPEATED_VALUES else 1.0
    return np.asarray(factor * expected / (1 - expected + factor * expected))


def explained_by_interpolation(table: Coded, rule: Rule, carriers: Ints, label: bool) -> bool:
    """Whether a rule's ranges hold mostly invented rows, which fill the gaps between real ones."""
    if not has_range(core(table, rule)):
        return False
    invented = np.zeros(len(carriers), dtype=bool)
    for column in set(range(table.width)) - set(rule):
        repeated = tally(table.codes[:, column]) > 1
        own, other = (repeated[table.positive == c].mean() for c in (label, not label))
        if own < tuned.REPEATED_VALUES and other >= tuned.NO_INVENTED_VALUES:
            invented |= ~repeated[carriers]
    return bool(invented.mean() > 0.5)
