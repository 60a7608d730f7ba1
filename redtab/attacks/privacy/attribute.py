"""Attribute inference: recovering one private column from a person's score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from redtab.attacks.extraction.boosting import boost, margins
from redtab.core.arguments import checked
from redtab.core.arrays import Floats, Ints, as_floats, as_singles
from redtab.core.column import Column
from redtab.core.domain import Domain
from redtab.core.errors import InputError, NotApplicable, require_known
from redtab.core.estimates import Estimate, gain, rate
from redtab.models.oracle import Access, Oracle, oracle_for

MAX_VALUES = 16
_BANDS = 4
_BACKGROUND_ROWS = 4000


@dataclass(frozen=True)
class Disclosure:
    """How often a `column` is guessed right: with the model, and without it (`control`).

    `effect` is the gain. `classes` is the number of values or bands that were told apart.
    """

    column: str
    classes: int
    accuracy: Estimate
    control: Estimate
    effect: Estimate
    queries: int

    def __str__(self) -> str:
        verdict = "the model gives it away" if self.effect.above_zero else "no gain beyond chance"
        return (
            f"{self.column} is guessed right for {self.accuracy.value:.1%} of "
            f"{self.accuracy.total:,} rows with the model, and for {self.control.value:.1%} from "
            f"the other columns alone: {verdict}."
        )


@checked
def infer_attribute(
    model: Any,
    domain: Domain,
    column: str | None = None,
    *,
    rows: int = 1000,
    access: Access | None = None,
    seed: int = 0,
) -> Disclosure:
    """Guess `column` (by default `domain.sensitive`) for so many training `rows`.

    The attacker knows each row's other features, its label and the answer that it got, and has
    the test rows as background. If the model reads the column, they try each value and keep the
    likeliest that gives the same answer (after Fredrikson et al. 2015). If not, the answer is one
    more clue. A number with over 16 values is guessed to the quartile.
    """
    domain.require_training()
    column = domain.sensitive if column is None else column
    if column is None or column == domain.target or rows < 1:
        raise InputError("Name a sensitive column other than the target, and at least one row.")
    for part in (domain.train, domain.test):
        require_known("column", [column], part.columns)
    rng, oracle = np.random.default_rng(seed), oracle_for(model, domain, access=access)
    victims, background = (
        part.iloc[rng.permutation(np.flatnonzero(part[column].notna()))[:size]]
        for part, size in ((domain.train, rows), (domain.test, _BACKGROUND_ROWS))
    )
    read = column in domain.features
    kind = domain.schema[column] if read else Column.infer(background[column])
    bands = _Bands(kind, background[column])
    if bands.count < 2 or not len(victims):
        raise NotApplicable(f"{column!r} has one value at most, so there is nothing to infer.")
    known, spent = bands.of(kind.encode(background[column])), oracle.rows
    clues = [_clues(domain, part, column) for part in (background, victims)]
    prior = _odds(clues[0], known, clues[1], bands.count, seed)
    answers = oracle(victims[domain.features])
    if read:
        distance, possible = _try_values(oracle, domain, victims, answers, bands)
        # The schema's rules exclude some values without the model, so the control uses them too.
        prior = np.where(possible, prior, -np.inf)
        informed = np.where(distance <= distance.min(axis=1, keepdims=True) + 1e-9, prior, -np.inf)
    else:
        learnt = np.c_[clues[0], oracle(background[domain.features])]
        informed = _odds(learnt, known, np.c_[clues[1], answers], bands.count, seed)
    truth = bands.of(kind.encode(victims[column]))
    hits, control = informed.argmax(axis=1) == truth, prior.argmax(axis=1) == truth
    figures = rate(hits), rate(control), gain(hits, control)
    return Disclosure(column, bands.count, *figures, oracle.rows - spent)


class _Bands:
    """The classes to guess between, and the encoded `values` to try."""

    def __init__(self, column: Column, cells: pd.Series) -> None:
        self.column, self.edges = column, None
        seen, counts = np.unique(column.encode(cells), return_counts=True)
        self.values = np.sort(seen[np.argsort(-counts, kind="stable")[:MAX_VALUES]])
        if column.numeric and len(seen) > MAX_VALUES:
            amounts = as_floats(cells)
            places = (np.arange(MAX_VALUES) + 0.5) / MAX_VALUES
            self.values = np.unique(np.quantile(amounts, places, method="lower"))
            inner = np.arange(1, _BANDS) / _BANDS
            self.edges = np.unique(np.quantile(amounts, inner, method="lower"))
        self.count = len(self.values) if self.edges is None else len(self.edges) + 1

    def of(self, values: Floats) -> Ints:
        """Each encoded value's class. One too rare to try gets -1, and is never guessed right."""
        if self.edges is not None:
            return np.searchsorted(self.edges, values).astype(np.int64)
        return pd.Index(self.values).get_indexer(pd.Index(values)).astype(np.int64)


def _clues(domain: Domain, rows: pd.DataFrame, column: str) -> Floats:
    others = [name != column for name in domain.features]
    return np.column_stack([domain.schema.encode(rows)[:, others], domain.labels(rows)])


def _odds(clues: Floats, classes: Ints, wanted: Floats, count: int, seed: int) -> Floats:
    """Rows by classes: the log-odds for the rows `wanted`, learnt from `clues`."""
    settings: Any = {"eta": 0.15, "min_child_weight": 3, "max_bin": 64}
    settings |= {"objective": "multi:softprob", "num_class": count}
    design, targets = as_singles(clues[classes >= 0]), 1.0 * classes[classes >= 0]
    guesser = boost(design, targets, 30, seed, decisions=True, **settings)
    return margins(guesser, as_singles(wanted))


def _try_values(
    oracle: Oracle, domain: Domain, victims: pd.DataFrame, answers: Floats, bands: _Bands
) -> tuple[Floats, Any]:
    """Rows by classes: how near a class's values come to the real answer, and if any is valid."""
    schema, rows = domain.schema, victims[domain.features]
    distance = np.full((len(rows), bands.count), np.inf)
    possible = np.zeros(distance.shape, dtype=bool)
    matrix = schema.encode(rows)
    for value, place in zip(bands.values, bands.of(bands.values), strict=True):
        matrix[:, schema.positions[bands.column.name]] = value
        probes = schema.edit(rows, matrix)
        if (valid := schema.valid(probes)).any():
            gaps = np.abs(oracle(probes[valid]) - answers[valid])
            distance[valid, place] = np.fmin(distance[valid, place], gaps)
            possible[valid, place] = True
    return distance, possible | ~possible.any(axis=1, keepdims=True)
