"""Whether one rule was planted: its labels must defy luck, and it must bear marks of stamping."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from redtab.core.arrays import Floats, Ints, Mask
from redtab.defenses.data.scan import preparation
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.cooccurrence import cooccurrence
from redtab.defenses.data.scan.copies import twins
from redtab.defenses.data.scan.distances import Distances
from redtab.defenses.data.scan.label_models import LabelModels, of_other_label, resemblance
from redtab.defenses.data.scan.refinement import core, refine
from redtab.defenses.data.scan.search import row_gains
from redtab.defenses.data.scan.table import Coded, Rule, has_range, within


@dataclass(frozen=True, eq=False)
class PlantedRule:
    """A planted rule. Of the rows that meet it, the share `expected` should lack its `label`."""

    rule: Rule
    label: bool
    expected: float
    log_p: float
    marks: tuple[str, ...]


class RuleTester:
    """Tests rules on one table, and passes those with a p-value up to `alpha`."""

    def __init__(self, table: Coded, alpha: float) -> None:
        self.table, self.log_alpha = table, math.log(alpha)
        self.models, self.distances = LabelModels(table), Distances(table)
        self.chances = self.models.at_large()

    def test(self, rule: Rule, label: bool, expected: Floats) -> PlantedRule | None:
        """The rule as planted, or None if luck or nature explains it. Cheap tests come first.

        `expected` is each row's chance of the other label, as the search saw it.
        """
        table, rows = self.table, self.table.matching(rule)
        other = table.positive[rows] != label
        carriers, penalty = rows[~other], _search_penalty(table, rule)
        # The search's models saw some of the rule, so they understate the surprise.
        best_case = tuned.OPTIMISM * one_sidedness(other, expected[rows])
        if len(carriers) < tuned.FEWEST_ROWS or best_case < 0:
            return None
        copies, copied = twins(table, rule, carriers, label)
        if penalty - copied <= self.log_alpha - tuned.MARK:
            mark = f"{copies:,} distinct rows copy one with the other label, but for these columns"
            rule, _ = self._without_traits(rule, carriers)
            log_p = penalty - copied + tuned.MARK
            return PlantedRule(rule, label, expected[rows].mean(), log_p, (mark,))
        if best_case < penalty and not cooccurrence(table, rule, penalty + tuned.MARK):
            return None

        whole, (rule, cohesion) = rule, self._without_traits(rule, carriers)
        # Stamped rows are one another's neighbours only as far as they outnumber their donors.
        # Beyond that, they are a cluster of their own, such as one machine's traffic.
        share = len(carriers) / (len(carriers) + table.sizes[int(not label)])
        if cohesion > np.clip(share + tuned.LOOSE, *tuned.CLUSTER):
            return None
        shape = _Shape(self.distances, rule, carriers, cohesion, penalty + tuned.MARK)
        if not shape.scattered and len(rule) > tuned.LONGEST_FOR_A_FAMILY:
            return None
        if not (shape.watermark or shape.unnatural or shape.loose):
            return None
        stands_out = shape.scattered and len(carriers) >= 2 * tuned.FEWEST_ROWS
        if stands_out:
            # Few groups in any table look like this, and the labels played no part in saying so.
            penalty = min(penalty, math.log(tuned.REDUCED_PENALTY * (1 + shape.rivals) ** 2))
        usual = table.sizes[int(not label)] / len(table)
        at_first_sight = resemblance(of_other_label(self.chances[carriers], label), usual)
        bonus = tuned.MOST_FOR_RESEMBLANCE if stands_out and shape.unnatural else 0.0
        native = not shape.unnatural and at_first_sight.mean() < tuned.NATIVE
        if native or best_case + bonus < penalty:
            return None

        by_rest = of_other_label(self.models.without_columns(rule, rows), label)
        if bonus:
            # Scattered rows are a sample of the table, unless they were taken from the other class.
            foreign = resemblance(by_rest[carriers], usual).sum()
            penalty -= min(np.logaddexp(foreign, 0) - math.log(2), bonus)
        # The labels must surprise both a model that lacks the rule's columns and one that lacks
        # its rows. Otherwise the rest of each row, or the trend around the rule, explains them.
        real = preparation.among_real_rows(table, rule, label, by_rest[rows])
        log_p = penalty - one_sidedness(other, real)
        marks, is_foreign, blatant = shape.marks(label, by_rest)
        if not marks or log_p > self.log_alpha:
            return None
        if preparation.explained_by_interpolation(table, rule, carriers, label):
            return None
        # Filling in leaves every mark of a stamp but foreign rows.
        filled = (preparation.explained_by_filling(table, r, label) for r in (rule, whole))
        if not is_foreign and any(filled):
            return None
        if not blatant:
            by_trend = of_other_label(self.models.without_rows(rows), label)
            log_p = max(log_p, penalty - one_sidedness(other, by_trend))
        if log_p > self.log_alpha:
            return None
        everywhere = self.models.without_columns(rule, np.arange(len(table)))
        by_rest = of_other_label(everywhere, label)
        rule = self._refined_again(rule, label, by_rest)
        return PlantedRule(rule, label, by_rest[table.matching(rule)].mean(), log_p, marks)

    def _without_traits(self, rule: Rule, carriers: Ints) -> tuple[Rule, float]:
        """`rule` less what similar rows meet anyway, as a copied family's do, and its cohesion."""
        table, nearest = self.table, self.distances.nearest(carriers, list(rule))
        similar, needed = table.codes[np.setdiff1d(nearest, carriers)], core(table, rule)
        most = tuned.USUAL_TRAIT * len(similar)
        telling = [c for c in rule if c in needed or within(similar[:, c], *rule[c]).sum() <= most]
        shorter = {column: rule[column] for column in telling}
        if shorter != rule and np.isin(nearest, carriers).mean() <= tuned.CLUSTER[1]:
            nearest = self.distances.nearest(carriers, list(shorter))
        return shorter, float(np.isin(nearest, carriers).mean())

    def _refined_again(self, rule: Rule, label: bool, by_rest: Floats) -> Rule:
        """`rule` refined again, now that a model which saw none of it can tell rows apart."""
        table, gains = self.table, row_gains(self.table.positive != label, by_rest)
        refined = refine(table, rule, gains, label)
        before, after = table.matching(rule), table.matching(refined)
        at_stake = by_rest * (table.positive == label)
        lost = at_stake[np.setdiff1d(before, after)].sum()
        grown = len(after) > tuned.MOST_GROWTH * len(before)
        if grown or lost > tuned.MOST_LOSS * at_stake[before].sum():
            return rule
        carriers = after[table.positive[after] == label]
        return self._without_traits(refined, carriers)[0] if len(carriers) else rule


class _Shape:
    """What a rule's carriers look like in the other columns.

    `scattered` rows are as unlike one another as any, and `loose` ones are at least no cluster.
    `rivals` is infinite unless the values stand out by `needed` nats. A `watermark` is a set of
    exact values that unrelated rows share against long odds, whichever class they came from.
    """

    def __init__(
        self, distances: Distances, rule: Rule, carriers: Ints, cohesion: float, needed: float
    ) -> None:
        table = distances.table
        self.table, self.rule, self.carriers = table, rule, carriers
        short = len(rule) <= max(3, table.width // 2)
        spread = distances.spread(carriers, list(rule)) if short else 0.0
        apart = cohesion <= tuned.APART + 2 * len(carriers) / (len(carriers) + table.sizes.min())
        self.scattered = apart and spread >= tuned.SCATTERED_SPREAD
        self.loose = self.scattered or cohesion <= tuned.LOOSE
        # Rows picked from several corners are neighbours within each, yet have no one origin.
        unrelated = self.scattered or spread >= 1
        exact = {column: ends for column, ends in rule.items() if ends[0] == ends[1]}
        together = cooccurrence(table, rule, needed)
        self.rivals = together[0] if together else math.inf
        self.unnatural, self.watermark = self.rivals <= tuned.MOST_RIVALS, False
        most = tuned.WATERMARK_SLACK * len(table.matching(rule))
        if unrelated and exact and len(table.matching(exact)) <= most:
            alone = together if exact == rule else cooccurrence(table, exact, needed)
            if alone and alone[0] <= tuned.MOST_RIVALS:
                self.watermark = len(carriers) >= tuned.WATERMARK_LIFT * alone[1]

    def marks(self, label: bool, by_rest: Floats) -> tuple[tuple[str, ...], bool, bool]:
        """The signs of stamping, if enough; whether the rows are foreign; whether it is blatant.

        No trend excuses unheard-of values on rows that are just like the other class's.
        """
        others, carriers = self.table.positive != label, self.carriers
        likeness = resemblance(by_rest, others.mean())
        foreign = likeness[carriers].sum()
        native = resemblance(1 - by_rest[carriers], 1 - others.mean()).sum()
        somewhat = foreign >= max(tuned.MARK, tuned.SOMEWHAT_FOREIGN * len(carriers))
        usual = np.nanmean(likeness[others]) * len(carriers)
        typically = somewhat and foreign >= tuned.TYPICALLY_FOREIGN * usual
        # Honest effects come in ranges, so there resemblance alone must be plain in every row.
        if has_range(core(self.table, self.rule)):
            typically &= foreign >= tuned.FOREIGN_IN_RANGE * len(carriers)
        enough = (
            self.watermark
            or (self.unnatural and (somewhat or (self.scattered and foreign > native)))
            or (typically and self.loose)
        )
        signs = {
            "the rows' other columns look like the other label's": somewhat,
            "the rows have nothing else in common": self.scattered,
            "the values do not go together by nature": self.unnatural or self.watermark,
        }
        blatant = typically and not self.rivals
        return tuple(sign for sign, shown in signs.items() if shown and enough), somewhat, blatant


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


def _search_penalty(table: Coded, rule: Rule) -> float:
    """The nats that it takes to name the rows of `rule`: a label, some columns and one row.

    Charged in full, it would be a Bonferroni correction over all rules, weighted towards the
    simple ones. `RuleTester` charges scattered rows with unnatural values much less.
    """
    needed, size = core(table, rule), len(table.matching(rule))
    length, ranges = len(needed), sum(low < high for low, high in needed.values())
    choices = 2 * math.comb(table.width, length) * length * (length + 1)
    return math.log(choices) + math.log(len(table) / size) + tuned.RANGE_NATS * ranges
