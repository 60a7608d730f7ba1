"""One round of the scan: search a table, refine the best leads, and test each."""

from collections.abc import Iterator

import numpy as np

from redtab.core.arrays import Floats
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.copies import copied_rules
from redtab.defenses.data.scan.label_models import of_other_label
from redtab.defenses.data.scan.refinement import refine
from redtab.defenses.data.scan.rule_tests import PlantedRule, RuleTester
from redtab.defenses.data.scan.search import Candidates, Search, row_gains
from redtab.defenses.data.scan.table import Coded, Rule

_PLAIN_SAMPLE = 3_000
_LABELS = (False, True)


def find_planted(table: Coded, alpha: float) -> list[PlantedRule]:
    """The planted rules, strongest first."""
    tester, found = RuleTester(table, alpha), []
    covered = np.zeros(len(table), dtype=bool)
    for label, expected, rules in _candidates(table, tester.chances):
        for rule in rules:
            fresh = covered[table.matching(rule)].mean() <= tuned.MOST_OVERLAP
            if fresh and (planted := tester.test(rule, label, expected)):
                found.append(_widened(tester, planted, expected))
                covered[table.matching(found[-1].rule)] = True
    return sorted(found, key=lambda planted: planted.log_p)


def _candidates(table: Coded, chances: Floats) -> Iterator[tuple[bool, Floats, list[Rule]]]:
    """Each label with an expectation, and the rules to test against it, the likeliest first."""
    for label, expected, leads, effort in _searches(table, chances):
        gains = row_gains(table.positive != label, expected)
        rules = list(_refined(table, leads, label, gains, effort))
        yield label, expected, sorted(rules, key=lambda rule: -gains[table.matching(rule)].sum())
    for label, rules in copied_rules(table).items():
        yield label, of_other_label(chances, label), rules


def _widened(tester: RuleTester, planted: PlantedRule, expected: Floats) -> PlantedRule:
    """`planted` without any condition that only cuts off more of the same poison.

    The search favours the most surprising part of a trigger's rows. The rest belong with them if
    each adds a fair share of the evidence.
    """
    table = tester.table
    for column in list(planted.rule):
        shorter = {other: ends for other, ends in planted.rule.items() if other != column}
        size, wider = len(table.matching(planted.rule)), table.matching(shorter)
        pure = (table.positive[wider] == planted.label).mean() >= tuned.WIDENED_PURITY
        if (
            shorter
            and size < len(wider) <= min(tuned.MOST_GROWTH * size, tuned.LARGEST_SHARE * len(table))
            and pure
        ):
            rival = tester.test(shorter, planted.label, expected)
            added = len(table.matching(rival.rule)) - size if rival else 0
            if (
                rival
                and added > 0
                and rival.log_p < planted.log_p * (1 + tuned.WIDENED_EVIDENCE * added / size)
            ):
                planted = rival
    return planted


def _searches(table: Coded, chances: Floats) -> Iterator[tuple[bool, Floats, Candidates, int]]:
    """Each label with an expectation, the leads against it, and how many of them to follow."""
    # Poison that fills a good share of the table teaches even blunt models to expect it. It is
    # then plain to see in a sample, with no model at all.
    sample = table.only(np.arange(len(table)) < _PLAIN_SAMPLE)
    flat = np.full(len(table), table.positive.mean())
    for searched, predicted, effort in ((table, chances, 24), (sample, flat, 6)):
        expected = {label: of_other_label(predicted, label) for label in _LABELS}
        if searched.sizes.all():
            found = Search(searched).run({c: expected[c][: len(searched)] for c in _LABELS})
            yield from ((label, expected[label], found[label], effort) for label in _LABELS)


def _refined(
    table: Coded, leads: Candidates, label: bool, gains: Floats, effort: int
) -> Iterator[Rule]:
    """The best leads, refined. One that mostly repeats earlier ones is passed over."""
    smallest, seen = np.full(len(table), np.inf), set()
    for rules, wanted in ((leads.coincidences, effort * 2 // 3), (leads.surprises, effort)):
        for lead in rules:
            rows = table.matching(lead)
            # A broad honest pocket must not hide a trigger that lies within it.
            gain, fresh = gains[rows].sum(), gains[rows[smallest[rows] > 3 * len(rows)]].sum()
            if len(rows) > tuned.LARGEST_SHARE * len(table) or not 0 < gain <= 2 * fresh:
                continue
            rule = refine(table, lead, gains, label)
            rows = table.matching(rule)
            smallest[rows] = np.minimum(smallest[rows], len(rows))
            if (
                tuned.FEWEST_ROWS <= len(rows) <= tuned.LARGEST_SHARE * len(table)
                and rows.tobytes() not in seen
            ):
                seen.add(rows.tobytes())
                yield rule
            if not (wanted := wanted - 1):
                break
