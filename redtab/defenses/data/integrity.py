"""Integrity checks: rows that are not valid records."""

import numpy as np
import pandas as pd

from redtab.core.arguments import checked
from redtab.core.arrays import Floats, Ints, Mask
from redtab.core.column import MAX_DECIMALS
from redtab.core.domain import Domain
from redtab.core.schema import spell_out
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.suspects import suspects


@checked
def check_integrity(domain: Domain) -> pd.DataFrame:
    """Flag the training rows that break the schema, with the `reason`. The score counts faults.

    A schema that was inferred from poisoned rows allows whatever they hold. So a few fractions in
    a column of counts or codes, such as 1.5 months late, are faults too. Cents on amounts are not.
    """
    domain.require_training()
    rows = domain.train
    faults = domain.schema.violations(rows)
    for column in domain.schema:
        if column.numeric and column.decimals != 0 and column.name not in domain.schema.derived:
            values, counts = np.unique(column.amounts(rows[column.name]), return_counts=True)
            stray = stray_values(values, counts)
            if stray.any() and are_counts(values[~stray]):
                reason = f"{column.name} has more decimals than the rest of its column"
                faults[reason] = np.isin(column.encode(rows[column.name]), values[stray])
    score = np.asarray(sum(faults.values(), np.zeros(len(rows))), dtype=np.float64)
    return suspects(rows, score, score > 0).assign(reason=spell_out(faults, len(rows)))


def stray_values(values: Floats, counts: Ints) -> Mask:
    """Which of a column's distinct `values` are the few with more decimals than the rest."""
    votes = np.minimum(counts, tuned.MOST_VOTES)
    for decimals in range(MAX_DECIMALS):
        scaled = values.clip(-1e200, 1e200) * 10.0**decimals
        # The tolerance allows for storage in single precision.
        stray: Mask = ~(abs(scaled - np.round(scaled)) <= np.minimum(2e-7 * abs(scaled), 0.01))
        # Were the column really finer, most of its distinct values would show it.
        outvoted = 2 * votes[stray].sum() <= votes[~stray].sum() and (~stray).sum() > 1
        few = counts[stray].sum() <= tuned.MOST_STRAY_ROWS * counts.sum()
        if outvoted and few and stray.sum() <= tuned.MOST_STRAY_VALUES:
            return stray
    return np.zeros(len(values), dtype=bool)


def are_counts(values: Floats) -> bool:
    """Whether distinct values are small whole numbers. Just 0 and 1 may be a rate's."""
    whole = (values == np.round(values)) & (np.abs(values) <= tuned.LARGEST_COUNT)
    return len(values) > 2 and bool(whole.all())
