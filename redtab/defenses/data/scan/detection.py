"""One round of the scan: search a table, refine the best leads, and test each."""

from collections.abc import Iterator

import numpy as np

from redtab.core.arrays import Floats
from redtab.core.schema import Schema
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.copies import copied_rules
from redtab.defenses.data.scan.label_models import of_other_label
from redtab.defenses.data.scan.refinement import refine
from redtab.defenses.data.scan.rule_tests import PlantedRule, RuleTester
from redtab.defenses.data.scan.search import Search, row_gains
from redtab.defenses.data.scan.table import Coded, Rule, without
from redtab.defenses.data.scan.watermarks import find_watermarks

_PLAIN_SAMPLE = 3_000


def find_planted(table: Coded, schema: Schema | None, alpha: float) -> list[PlantedRule]:
    """The planted rules, strongest first, or else any watermarks."""
    tester, found = RuleTester(table, alpha), []
    covered = np.zeros(len(table), dtype=bool)
    for label, expected, rules in _candidates(table, tester.chances):
        for rule in rules:
            fresh = covered[table.matching(rule)].mean() <= tuned.MOST_OVERLAP
            if fresh and (planted := tester.test(rule, label, expected)):
                found.append(_widened(tester, planted, expected))
                covered[table.matching(found[-1].rule)] = True
    found.sort(key=lambda planted: planted.log_p)
    return found or find_watermarks(tester.models, schema, alpha)


def _candidates(table: Coded, chances: Floats) -> Iterator[tuple[bool, Floats, list[Rule]]]:
    """Each label with an expectation, and the rules to test against it, the likeliest first."""
    # Poison that fills a good share of the table teaches even blunt models to expect it. It is
    # then plain to see in a sample, with no model at all.
    sample = table.only(np.arange(len(table)) < _PLAIN_SAMPLE)
    flat = np.full(len(table), table.positive.mean())
    for searched, predicted, effort in ((table, chances, 24), (sample, flat, 6)):
        if not searched.sizes.all():
            continue
        search = Search(searched, predicted[: len(searched)])
        for label in (False, True):
            (pairs, surprises), expected = search.leads(label), of_other_label(predicted, label)
            gains = row_gains(table.positive != label, expected)
            found = _refined(table, [(pairs, effort * 2 // 3), (surprises, effort)], label, gains)
            yield label, expected, sorted(found, key=lambda r: -gains[table.matching(r)].sum())
    for label, rules in copied_rules(table).items():
        yield label, of_other_label(chances, label), rules


def _widened(tester: RuleTester, planted: PlantedRule, expected: Floats) -> PlantedRule:
    """`planted` without any condition that only cuts off more of the same poison.

    The search favours the most surprising part of a trigger's rows. The rest belong with them if
    each adds a fair share of the evidence.
    """
    table = tester.table
    for column in list(planted.rule):
        shorter = without(planted.rule, column)
        size, wider = len(table.matching(planted.rule)), table.matching(shorter)
        pure = (table.positive[wider] == planted.label).mean() >= tuned.WIDENED_PURITY
        most = min(tuned.MOST_GROWTH * size, tuned.LARGEST_SHARE * len(table))
        if not (shorter and pure and size < len(wider) <= most):
            continue
        if rival := tester.test(shorter, planted.label, expected):
            added = len(table.matching(rival.rule)) - size
            needed = planted.log_p * (1 + tuned.WIDENED_EVIDENCE * added / size)
            planted = rival if added > 0 and rival.log_p < needed else planted
    return planted


def _refined(
    table: Coded, leads: list[tuple[list[Rule], int]], label: bool, gains: Floats
) -> Iterator[Rule]:
    """So many of each list of leads, refined. One that mostly repeats others is passed over."""
    smallest, seen = np.full(len(table), np.inf), set()
    most = tuned.LARGEST_SHARE * len(table)
    for rules, wanted in leads:
        for lead in rules:
            rows = table.matching(lead)
            # A broad honest pocket must not hide a trigger that lies within it.
            gain, fresh = gains[rows].sum(), gains[rows[smallest[rows] > 3 * len(rows)]].sum()
            if len(rows) > most or not 0 < gain <= 2 * fresh:
                continue
            rule = refine(table, lead, gains, label)
            rows = table.matching(rule)
            smallest[rows] = np.minimum(smallest[rows], len(rows))
            if tuned.FEWEST_ROWS <= len(rows) <= most and rows.tobytes() not in seen:
                seen.add(rows.tobytes())
                yield rule
            if not (wanted := wanted - 1):
                break
