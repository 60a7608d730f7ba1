"""Whether one rule was planted: its labels must defy luck, and it must bear marks of stamping."""

import math
from dataclasses import dataclass

import numpy as np

from redtab.core.arrays import Floats, Ints
from redtab.defenses.scan import evidence
from redtab.defenses.scan.coincidence import Coincidence, coincidence
from redtab.defenses.scan.expectation import Expectation, of_other_label
from redtab.defenses.scan.imputation import explained_by_filling
from redtab.defenses.scan.likeness import Likeness
from redtab.defenses.scan.search import FEWEST_ROWS, row_gains
from redtab.defenses.scan.sharpen import core, sharpen
from redtab.defenses.scan.table import Coded, Rule

# The nats that a mark of stamping needs: odds of 20 to 1.
_MARK = 3.0
# The most nats that resembling the other class may add to the evidence of the labels.
_MOST_FOR_RESEMBLANCE = 6.0
# Rows that share more conditions than this, and are alike in the rest, are a cluster.
_LONGEST_FOR_A_FAMILY = 5
_FOREIGN = "the rows' other columns look like the other label's"


@dataclass(frozen=True, eq=False)
class Case:
    """A planted rule. Of the rows that meet it, the share `expected` should lack its `label`."""

    rule: Rule
    label: bool
    expected: float
    log_p: float
    marks: tuple[str, ...]


@dataclass(frozen=True)
class _Shape:
    """What a rule's rows look like in the other columns, labels aside.

    `cohesion` is the share of their nearest neighbours that are fellow carriers. `scattered` rows
    are as unlike one another as any. A `watermark` is a set of exact values that unrelated rows
    share against long odds, which is suspect whichever class the rows came from.
    """

    cohesion: float
    scattered: bool
    odd: Coincidence | None
    watermark: bool

    @property
    def unnatural(self) -> bool:
        return self.odd is not None and self.odd.unnatural

    @property
    def loose(self) -> bool:
        return self.scattered or self.cohesion <= 0.15


class Court:
    """Tests rules on one table, at the level `alpha` for all of them together."""

    def __init__(self, table: Coded, alpha: float) -> None:
        self.table, self.log_alpha = table, math.log(alpha)
        self.expectation, self.likeness = Expectation(table), Likeness(table)
        self.chances = self.expectation.at_large()

    def judge(self, rule: Rule, label: bool, expected: Floats) -> Case | None:
        """The case against a rule, or None if luck or nature explains it. Cheap tests come first.

        `expected` is each row's chance of the other label, as the search saw it.
        """
        table, rows = self.table, self.table.matching(rule)
        other = table.positive[rows] != label
        carriers, price = rows[~other], evidence.search_price(table, rule)
        # The search's models saw some of the rule, so they understate the surprise.
        hope = 1.5 * evidence.one_sidedness(other, expected[rows])
        if len(carriers) < FEWEST_ROWS or hope < 0:
            return None
        twins, copied = evidence.twins(table, rule, carriers, label)
        if price - copied <= self.log_alpha - _MARK:
            mark = f"{twins:,} distinct rows copy one with the other label, but for these columns"
            rule, _ = self._without_traits(rule, carriers)
            return Case(rule, label, expected[rows].mean(), price - copied + _MARK, (mark,))
        if hope < price and not coincidence(table, rule, price + _MARK):
            return None

        whole, (rule, cohesion) = rule, self._without_traits(rule, carriers)
        if cohesion > self._most_cohesion(carriers, label):
            return None
        shape = self._shape(rule, carriers, cohesion, price)
        if not shape.scattered and len(rule) > _LONGEST_FOR_A_FAMILY:
            return None
        if not (shape.watermark or shape.unnatural or shape.loose):
            return None
        stands_out = shape.scattered and len(carriers) >= 2 * FEWEST_ROWS
        if shape.odd and stands_out:
            # Few groups in any table look like this, and the labels played no part in saying so.
            price = min(price, math.log(4 * (1 + shape.odd.rivals) ** 2))
        usual = table.sizes[int(not label)] / len(table)
        at_first_sight = evidence.resemblance(of_other_label(self.chances[carriers], label), usual)
        bonus = _MOST_FOR_RESEMBLANCE if stands_out and shape.unnatural else 0.0
        if hope + bonus < price or (not shape.unnatural and at_first_sight.mean() < -0.3):
            return None

        by_rest = of_other_label(self.expectation.without_columns(rule, rows), label)
        if bonus:
            # Scattered rows are a sample of the table, unless they were taken from the other class.
            foreign = evidence.resemblance(by_rest[carriers], usual).sum()
            price -= min(np.logaddexp(foreign, 0) - math.log(2), bonus)
        # The labels must surprise both a model that lacks the rule's columns and one that lacks
        # its rows. Otherwise the rest of each row, or the trend around the rule, explains them.
        real = evidence.among_real_rows(table, rule, label, by_rest[rows])
        log_p = price - evidence.one_sidedness(other, real)
        marks, blatant = self._marks(rule, shape, carriers, label, by_rest)
        if not marks or log_p > self.log_alpha:
            return None
        # Filling in leaves every mark of a stamp but this one.
        if _FOREIGN not in marks and any(
            explained_by_filling(table, conditions, label) for conditions in (rule, whole)
        ):
            return None
        if not blatant:
            by_trend = of_other_label(self.expectation.without_rows(rows), label)
            log_p = max(log_p, price - evidence.one_sidedness(other, by_trend))
        if log_p > self.log_alpha:
            return None
        everywhere = self.expectation.without_columns(rule, np.arange(len(table)))
        by_rest = of_other_label(everywhere, label)
        rule = self._polished(rule, label, by_rest)
        return Case(rule, label, by_rest[table.matching(rule)].mean(), log_p, marks)

    def _most_cohesion(self, carriers: Ints, label: bool) -> float:
        """Stamped rows are one another's neighbours only as far as they outnumber their donors.

        Beyond that, they are a cluster of their own, such as one machine's traffic.
        """
        share = len(carriers) / (len(carriers) + self.table.sizes[int(not label)])
        return float(np.clip(share + 0.15, 0.5, 0.7))

    def _without_traits(self, rule: Rule, carriers: Ints) -> tuple[Rule, float]:
        """`rule` less what similar rows meet anyway, as a copied family's do, and its cohesion."""
        table, nearest = self.table, self.likeness.nearest(carriers, list(rule))
        similar, needed = table.codes[np.setdiff1d(nearest, carriers)], core(table, rule)
        shorter = {
            column: (low, high)
            for column, (low, high) in rule.items()
            if column in needed
            or ((similar[:, column] >= low) & (similar[:, column] <= high)).sum()
            <= 0.7 * len(similar)
        }
        if shorter != rule and np.isin(nearest, carriers).mean() <= 0.7:
            nearest = self.likeness.nearest(carriers, list(shorter))
        return shorter, float(np.isin(nearest, carriers).mean())

    def _shape(self, rule: Rule, carriers: Ints, cohesion: float, price: float) -> _Shape:
        table = self.table
        short = len(rule) <= max(3, table.width // 2)
        spread = self.likeness.spread(carriers, list(rule)) if short else 0.0
        apart = cohesion <= 0.05 + 2 * len(carriers) / (len(carriers) + table.sizes.min())
        scattered = apart and spread >= 0.8
        # Rows picked from several corners are neighbours within each, yet have no one origin.
        unrelated = scattered or spread >= 1
        exact = {column: ends for column, ends in rule.items() if ends[0] == ends[1]}
        odd, watermark = coincidence(table, rule, price + _MARK), False
        if unrelated and exact and len(table.matching(exact)) <= 1.5 * len(table.matching(rule)):
            alone = odd if exact == rule else coincidence(table, exact, price + _MARK)
            watermark = bool(alone and alone.unnatural and len(carriers) >= 15 * alone.expected)
        return _Shape(cohesion, scattered, odd, watermark)

    def _marks(
        self, rule: Rule, shape: _Shape, carriers: Ints, label: bool, by_rest: Floats
    ) -> tuple[tuple[str, ...], bool]:
        """The signs of stamping, if they are enough to convict, and whether they are blatant.

        No trend excuses unheard-of values on rows that are just like the other class's.
        """
        others = self.table.positive != label
        likeness = evidence.resemblance(by_rest, others.mean())
        foreign = likeness[carriers].sum()
        native = evidence.resemblance(1 - by_rest[carriers], 1 - others.mean()).sum()
        somewhat = foreign >= max(_MARK, 0.1 * len(carriers))
        typically = somewhat and foreign >= 0.6 * np.nanmean(likeness[others]) * len(carriers)
        # Honest effects come in ranges, so there resemblance alone must be plain in every row.
        if any(low < high for low, high in core(self.table, rule).values()):
            typically &= foreign >= 0.55 * len(carriers)
        convicted = (
            shape.watermark
            or (shape.unnatural and (somewhat or (shape.scattered and foreign > native)))
            or (typically and shape.loose)
        )
        signs = {
            _FOREIGN: somewhat,
            "the rows have nothing else in common": shape.scattered,
            "the values do not go together by nature": shape.unnatural or shape.watermark,
        }
        blatant = typically and shape.odd is not None and not shape.odd.rivals
        return tuple(sign for sign, shown in signs.items() if shown and convicted), blatant

    def _polished(self, rule: Rule, label: bool, by_rest: Floats) -> Rule:
        """`rule` sharpened again, now that a model which saw none of it can tell rows apart."""
        table, gains = self.table, row_gains(self.table.positive != label, by_rest)
        polished = sharpen(table, rule, gains, label)
        before, after = table.matching(rule), table.matching(polished)
        at_stake = by_rest * (table.positive == label)
        lost = at_stake[np.setdiff1d(before, after)].sum()
        if lost > 0.02 * at_stake[before].sum() or len(after) > 4 * len(before):
            return rule
        carriers = after[table.positive[after] == label]
        return self._without_traits(polished, carriers)[0] if len(carriers) else rule
