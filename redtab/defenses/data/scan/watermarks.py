"""Watermarks: one invalid value on several rows with one label. Far fewer rows give these away."""

import math

import numpy as np
import pandas as pd

from redtab.core.arrays import Mask
from redtab.core.schema import Schema, any_violation
from redtab.defenses.data.integrity import are_counts, stray_values
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.label_models import LabelModels, of_other_label
from redtab.defenses.data.scan.preparation import is_filled, is_statistic
from redtab.defenses.data.scan.rule_tests import PlantedRule
from redtab.defenses.data.scan.table import Coded

_FRACTION = "the rows share a fraction in a column of counts or codes"
_STRAY = "the rows share a value with more decimals than the rest of its column"
_INVALID = "the rows share a value that is not valid"


def find_watermarks(models: LabelModels, schema: Schema | None, alpha: float) -> list[PlantedRule]:
    """Values that the schema or their column's precision rules out, and that fix the label.

    The labels must be a surprise, since real amounts have cents and pass limits. A fraction in a
    column of counts or codes needs none.
    """
    table, found = models.table, []
    leads = [
        (column, code, mark)
        for column in range(table.width)
        for mark, invalid in _invalid_values(table, column, schema).items()
        for code in np.flatnonzero(invalid).tolist()
        if len(table.holding(column, code, code)) >= tuned.FEWEST_ROWS
    ]
    for column, code, mark in leads:
        rows = table.matching({column: (code, code)})
        cells, label = table.codes[rows], bool(table.positive[rows[0]])
        if (table.positive[rows] != label).any() or len(rows) > tuned.LARGEST_SHARE * len(table):
            continue
        same = np.flatnonzero((cells == cells[0]).all(axis=0)).tolist()
        shared = {c: (int(cells[0, c]), int(cells[0, c])) for c in same}
        most = len(rows) + tuned.RARE_VALUE * len(table)
        rule = {c: e for c, e in shared.items() if c == column or len(table.holding(c, *e)) <= most}
        imputed = is_filled if mark == _INVALID else is_statistic
        if all((imputed if c == column else is_filled)(table, shared, c, label) for c in rule):
            continue
        expected = of_other_label(models.without_columns(rule, rows)[rows], label)
        log_p = float(np.log1p(-expected).sum())
        if mark == _FRACTION or log_p <= math.log(alpha / len(leads)):
            found.append(PlantedRule(rule, label, expected.mean(), log_p, (mark,)))
    return found


def _invalid_values(table: Coded, column: int, schema: Schema | None) -> dict[str, Mask]:
    """For each way of being invalid, which of a column's distinct values are."""
    values, invalid = pd.Series(table.values[column]), {}
    if table.ordered[column]:
        codes, amounts = np.arange(len(values)), table.amounts(column)
        counts = table.count(column, codes, codes)
        stray = stray_values(amounts, counts.sum(axis=0))
        # Finer values on rows of both labels are just the column's own.
        if not counts[:, stray].any(axis=1).all():
            invalid[_FRACTION if are_counts(amounts[~stray]) else _STRAY] = stray
    if schema is not None:
        faults = schema[table.names[column]].violations(values)
        invalid[_INVALID] = any_violation(faults, len(values))
    return invalid
