"""From a lead to the whole trigger: every condition that its rows share, and no other."""

import numpy as np
from scipy.special import rel_entr

from redtab.core.arrays import Floats, Ints, Mask
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.table import Coded, Codes, Rule, within, without
from redtab.solver.compiled import kernel

_MOST_ROUNDS = 3
# So many of a group's rows show what they all share.
_ENOUGH_ROWS = 500


def refine(table: Coded, lead: Rule, gains: Floats, label: bool) -> Rule:
    """Refit each condition given the others, and add those that the rows share, until stable."""
    rule, rows = dict(lead), table.matching(lead)
    # Rows far less surprising than the lead's own would draw it away to some honest region.
    gains = gains - tuned.GAIN_OFFSET * np.quantile(gains[rows], 0.75).clip(0)
    rule = _refitted(table, rule, list(rule), gains, label, or_keep=True)
    for _ in range(_MOST_ROUNDS):
        whole = _completed(table, rule, gains, label)
        # With all that the rows share in place, a condition can be refitted among few rows. With
        # only the core, it can be dropped although others say the same.
        needed = core(table, whole)
        refitted = _refitted(table, whole, list(needed), gains, label)
        rule = core(table, refitted)
        if len(rule) < len(refitted):
            rule = _refitted(table, rule, list(rule), gains, label, or_keep=True)
        before, rows = rows, table.matching(rule)
        if np.array_equal(before, rows):
            break
    for _ in range(_MOST_ROUNDS):
        shorter, rule = rule, _completed(table, rule, gains, label)
        if rule == shorter:
            break
    return rule


def _completed(table: Coded, rule: Rule, gains: Floats, label: bool) -> Rule:
    """`rule` with every condition that all its rows share, and the best one that narrows it."""
    rows = table.matching(rule)[:_ENOUGH_ROWS]
    shared, narrowing = _conditions(table, rows, np.arange(table.width), gains, label)
    return _stretched(table, rule | shared | dict([*narrowing.items()][:1]), gains, label)


def _refitted(
    table: Coded, rule: Rule, columns: list[int], gains: Floats, label: bool, or_keep: bool = False
) -> Rule:
    """`rule` with the condition on each of `columns` chosen anew, or dropped, given the others.

    With `or_keep`, a condition stays as it is unless the change gains something.
    """
    for column in columns:
        others = without(rule, column)
        if others or not or_keep:
            best = _conditions(table, table.matching(others), np.array([column]), gains, label)
            changed = others | best[0] | best[1]
            old, new = gains[table.matching(rule)], gains[table.matching(changed)]
            diluted = len(new) > 2 * len(old) and new.mean() < old.mean() / 2
            if changed and not diluted and (new.sum() > old.sum() + 1 or not or_keep):
                rule = changed
    return rule


def core(table: Coded, rule: Rule) -> Rule:
    """The fewest conditions that pick out nearly the same rows. Broad ones are dropped first."""
    size, kept = len(table.matching(rule)), dict(rule)
    for column in sorted(rule, key=lambda column: -table.count(column, *rule[column]).sum()):
        others = without(kept, column)
        if others and len(table.matching(others)) <= tuned.CORE_SLACK * size:
            kept = others
    return kept


def _stretched(table: Coded, rule: Rule, gains: Floats, label: bool) -> Rule:
    """`rule` with each range stretched over like rows just beyond its ends.

    The span of some draws from a range falls short of the range, the more so the fewer they are.
    """
    rule, rows = dict(rule), table.matching(rule)
    ranges = {column: ends for column, ends in rule.items() if ends[0] < ends[1]}
    margin = 0.1 + 3 / max(len(rows), 3)
    wider = {
        column: table.widened(column, *ends, margin * table.count(column, *ends).sum() / len(table))
        for column, ends in ranges.items()
    }
    # Ranges that were fitted to the same few rows must all give way at once.
    for columns in [list(ranges)] * (len(ranges) > 1) + [[column] for column in ranges]:
        reached = table.matching(rule | {column: wider[column] for column in columns})
        added = np.setdiff1d(reached, rows, assume_unique=True)
        if len(added) and (table.positive[added] == label).all() and gains[added].sum() > 0:
            rows, cells = reached, table.codes[reached]
            rule |= {c: (int(cells[:, c].min()), int(cells[:, c].max())) for c in columns}
    return rule


def _conditions(table: Coded, rows: Ints, columns: Ints, gains: Floats, label: bool) -> list[Rule]:
    """Each column's best condition, best first: those that all `rows` meet, and the others."""
    labelled = table.positive[rows] == label
    if (size := int(labelled.sum())) < tuned.FEWEST_ROWS:
        return [{}, {}]
    cells, gains = table.codes[np.ix_(rows, columns)], gains[rows]
    low, high = _proposals(table, cells, columns, gains, labelled)
    inside = within(cells, low[:, None], high[:, None])
    kept, gain = inside[:, labelled].sum(axis=1), np.einsum("orc,r->oc", inside, gains)
    lost, penalty = gains.sum() - gain, np.where(low < high, tuned.RANGE_PENALTY, 0.0)
    # The group's own rows must not make a condition look usual in their class.
    counts, sizes = table.count(columns, low, high), table.sizes
    in_own_class = (counts[int(label)] - 0.9 * kept) / (sizes[int(label)] - 0.9 * size)
    in_other_class = counts[int(not label)] / sizes[int(not label)]
    usual, held = np.maximum(in_own_class, in_other_class).clip(max=1 - 1e-9), kept / size
    surprise = size * (rel_entr(held, usual) + rel_entr(1 - held, 1 - usual)) * (held > usual)
    # Rows copied from one family share traits too. A trait must not cut any poison off, so the
    # rows left out must look innocent, or be few beside a condition that is rare by nature.
    innocent = lost <= tuned.INNOCENT_GAIN * gain / np.maximum(kept, 1) * (size - kept) + 1e-9
    nearly = held > tuned.NEARLY_SHARED
    rare = usual <= np.where(nearly, tuned.RARE_IF_NEARLY_SHARED, tuned.RARE_CONDITION)
    harmless = innocent | (rare & (lost <= tuned.MOST_EVIDENCE_CUT))
    shared = (surprise >= tuned.SHARED + 2 * penalty) & (held >= tuned.FEWEST_SHARING) & harmless
    shared &= (low == high) | (usual <= tuned.WIDEST_SHARED_RANGE)
    justified = (shared | (-lost >= tuned.WORTH_ADDING + penalty)) & (kept >= tuned.FEWEST_ROWS)
    merit = np.where(justified, surprise / 4 - lost - penalty / 2, -np.inf)
    found: list[Rule] = [{}, {}]
    for j in np.argsort(-merit.max(axis=0), kind="stable")[: justified.any(axis=0).sum()]:
        i = merit[:, j].argmax()
        found[not inside[i, :, j].all()][int(columns[j])] = int(low[i, j]), int(high[i, j])
    return found


def _proposals(table: Coded, cells: Codes, columns: Ints, gains: Floats, labelled: Mask) -> Ints:
    """Per column, the ends of the value and the range with most gain, and of the densest range."""
    # One integer holds a code and its row, so that a plain sort orders both.
    keys = np.sort((cells.T.astype(np.int64, order="C") << 32) + np.arange(len(cells)), axis=1)
    stops = np.where(table.ordered[columns], table.gap[columns], 0)
    ends = np.empty((2, 3, len(columns)), dtype=np.int64)
    tallies = np.column_stack([gains, labelled / labelled.sum()])
    _best_stretches(keys, tallies, stops, table.start[columns], table.running, len(table), ends)
    return ends


@kernel
def _best_stretches(
    keys: Ints, tallies: Floats, stops: Ints, start: Ints, running: Ints, total: int, ends: Ints
) -> None:
    """The best stretch ends where a running sum stands highest above its lowest point so far."""
    low, high = ends[0], ends[1]
    for column in range(len(keys)):
        for kind in range(3):
            summed, lowest, best, first, previous = 0.0, np.inf, -np.inf, -1, -1
            # A column without amounts has no range, so its best value stands in.
            if kind:
                low[kind, column] = high[kind, column] = low[0, column]
            for place in range(keys.shape[1]):
                code, row = keys[column, place] >> 32, keys[column, place] & 0xFFFFFFFF
                if kind and code >= stops[column]:
                    break
                # A dense range must hold twice its share of the table.
                toll = 2.0 / total if kind == 2 else 0.0
                before = summed - toll * running[start[column] + code]
                if code != previous and (before < lowest or not kind):
                    lowest, first = before, code
                summed, previous = summed + tallies[row, kind // 2], code
                rise = summed - toll * running[start[column] + code + 1] - lowest
                closes = place + 1 == keys.shape[1] or keys[column, place + 1] >> 32 != code
                if closes and rise > best:
                    best, low[kind, column], high[kind, column] = rise, first, code
