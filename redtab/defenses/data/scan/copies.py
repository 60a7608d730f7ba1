"""Leads from stamped copies, which need no surprise in the labels to be found."""

from collections import Counter

import numpy as np
import pandas as pd

from redtab.core.arrays import Ints
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.table import Coded, Rule, mixed

# Twins are paired by a random half of the columns, so some half must avoid the trigger.
_HALVES = 32
_HASHED_COLUMNS = 30
_LONGEST = 5
_TRIED, _LEADS = 40, 4


def copied_rules(table: Coded) -> dict[bool, list[Rule]]:
    """For each label, the values in which many of its rows differ from a near twin of the other."""
    rng, votes = np.random.default_rng(0), Counter[tuple[bool, tuple[tuple[int, int], ...]]]()
    varied = np.argsort(-table.gap, kind="stable")[:_HASHED_COLUMNS]
    hashes = np.array([table.cell_hashes(column) for column in varied])
    weights = mixed(np.arange(table.width)).view(np.int64)
    unpaired = np.ones(len(table), dtype=bool)
    size = max(1, min(len(varied) // 2, len(varied) - _LONGEST))
    for _ in range(_HALVES):
        half = rng.permutation(len(varied))[:size]
        groups = pd.factorize(np.asarray(sum(hashes[place] for place in half)))[0]
        member = np.full((2, groups.max() + 1), -1)
        member[table.positive.astype(np.intp), groups] = np.arange(len(table))
        partner = member[(~table.positive).astype(np.intp), groups]
        rows = _near(table, np.flatnonzero(unpaired & (partner >= 0)), partner)
        unpaired[rows] = False
        differing = table.codes[rows] != table.codes[partner[rows]]
        stamps = np.where(differing, table.codes[rows], -1)
        kinds = stamps @ weights + table.positive[rows]
        _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
        for kind in np.argsort(-counts, kind="stable")[:_TRIED]:
            cells = tuple(cell for cell in enumerate(stamps[first[kind]].tolist()) if cell[1] >= 0)
            votes[bool(table.positive[rows[first[kind]]]), cells] += int(counts[kind])
    leads: dict[bool, list[Rule]] = {False: [], True: []}
    for (label, cells), count in votes.most_common(_TRIED):
        rule = {column: (code, code) for column, code in cells}
        # Twins that differ in their label alone bear no stamp.
        if rule and count >= max(tuned.FEWEST_ROWS, len(table.matching(rule)) / 10):
            leads[label].append(rule)
    return {label: rules[:_LEADS] for label, rules in leads.items()}


def _near(table: Coded, rows: Ints, partner: Ints) -> Ints:
    """Those of `rows` that differ from their partner in no more columns than a trigger has."""
    differences = np.zeros(len(rows), dtype=np.int8)
    for column in np.argsort(-table.gap, kind="stable"):
        cells = table.codes[:, column]
        differences += cells[rows] != cells[partner[rows]]
        close = differences <= min(_LONGEST, table.width // 2)
        rows, differences = rows[close], differences[close]
    return rows
