"""Stamped copies of the other label's rows. They need no surprise in the labels to be found."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import rel_entr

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


def twins(table: Coded, rule: Rule, carriers: Ints, label: bool) -> tuple[int, float]:
    """How many `carriers` copy a row of the other label outside the rule's columns, and the nats.

    The null is the rate at which the table's other rows have such a twin.
    """
    rest = table.hashes - sum(map(table.cell_hashes, rule))
    other = table.positive != label
    originals = pd.Series(rest[other])
    if originals[originals.isin(rest[carriers[:50]])].nunique() < min(len(carriers), 50) / 10:
        return 0, 0.0
    twinned = pd.Series(rest).isin(originals).to_numpy()
    peers = ~other
    peers[carriers] = False
    usual = (twinned[peers].sum() + 1) / (peers.sum() + 2)
    usual = max(usual, originals.duplicated(keep=False).mean())
    distinct = carriers[~pd.Series(rest[carriers]).duplicated().to_numpy()]
    share = twinned[distinct].mean()
    # Rows that differ in one column only, such as a port, can match in it without being copies.
    cells = pd.DataFrame(table.codes[distinct[twinned[distinct]][:200]]).drop(columns=list(rule))
    if share <= max(usual, tuned.FEWEST_TWINS) or cells.shape[1] < 2:
        return 0, 0.0
    if len(cells.drop(columns=cells.nunique().idxmax()).drop_duplicates()) <= 2:
        return 0, 0.0
    nats = len(distinct) * (rel_entr(share, usual) + rel_entr(1 - share, 1 - usual))
    return int(twinned[carriers].sum()), float(nats)
