"""The measurements that tell a planted rule from luck, and from an honest pocket of the data."""

import math

import numpy as np
import pandas as pd
from scipy.special import logsumexp, rel_entr

from redtab.core.arrays import Floats, Ints, Mask
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.refinement import core
from redtab.defenses.data.scan.table import Coded, Rule


def one_sidedness(other: Mask, expected: Floats) -> float:
    """The log-likelihood ratio, in nats, for the other label being far rarer than `expected`.

    Its exponential is an e-value: if the odds are at least those expected, it exceeds 1 / p
    with probability at most p.
    """
    odds = expected / (1 - expected)

    def likelihood(cut: float) -> float:
        return float(other.sum() * math.log(cut) - np.log1p(cut * odds).sum())

    planted = logsumexp([likelihood(cut) for cut in tuned.ODDS_CUTS], b=tuned.ODDS_CUT_WEIGHTS)
    return float(planted - likelihood(1))


def search_penalty(table: Coded, rule: Rule) -> float:
    """The nats that it takes to name the rows of `rule`: a label, some columns and one row.

    Charged in full, it would be a Bonferroni correction over all rules, weighted towards the
    simple ones. `RuleTester` charges scattered rows with unnatural values much less.
    """
    needed, size = core(table, rule), len(table.matching(rule))
    length, ranges = len(needed), sum(low < high for low, high in needed.values())
    choices = 2 * math.comb(table.width, length) * length * (length + 1)
    return math.log(choices) + math.log(len(table) / size) + tuned.RANGE_NATS * ranges


def resemblance(expected: Floats, usual: float) -> Floats:
    """Each row's nats for being drawn from one class, rather than from the table at large.

    By Bayes' rule, a row's density in a class is its density at large times its `expected` chance
    of that class over the `usual` chance. Some rows may be bystanders.
    """
    return np.log((1 - tuned.BYSTANDERS) * expected / usual + tuned.BYSTANDERS)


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
