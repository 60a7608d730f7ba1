"""Allowing for oversampling by interpolation (SMOTE), which invents values that occur once."""

import numpy as np

from redtab.core.arrays import Floats, Ints, Mask
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.refinement import core
from redtab.defenses.data.scan.table import Coded, Rule, has_range


def among_real_rows(table: Coded, rule: Rule, label: bool, expected: Floats) -> Floats:
    """The `expected` chances of the other label, given that rows hold values that repeat.

    A rule of exact values leaves invented rows out, and so has fewer of their label than expected.
    """
    repeated = np.ones(len(table), dtype=bool)
    for column, (low, high) in rule.items():
        if low == high:
            repeated &= _repeated(table, column)
    own, other = (repeated[table.positive == c].mean() for c in (label, not label))
    factor = np.clip(other / own, 0.01, 1) if own >= tuned.REPEATED_VALUES else 1.0
    return np.asarray(factor * expected / (1 - expected + factor * expected))


def explained_by_interpolation(table: Coded, rule: Rule, carriers: Ints, label: bool) -> bool:
    """Whether a rule's ranges hold mostly invented rows, which fill the gaps between real ones."""
    if not has_range(core(table, rule)):
        return False
    invented = np.zeros(len(carriers), dtype=bool)
    for column in set(range(table.width)) - set(rule):
        repeated = _repeated(table, column)
        own, other = (repeated[table.positive == c].mean() for c in (label, not label))
        if own < tuned.REPEATED_VALUES and other >= tuned.NO_INVENTED_VALUES:
            invented |= ~repeated[carriers]
    return bool(invented.mean() > 0.5)


def _repeated(table: Coded, column: int) -> Mask:
    cells = table.codes[:, column]
    return np.asarray(np.bincount(cells)[cells] > 1)
