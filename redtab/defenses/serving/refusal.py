"""Guards that refuse rows: invalid ones, too many, or ones that a simple model doubts."""

import math
import time
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from redtab.core.arguments import checked
from redtab.core.arrays import Floats, Mask, ScoreFunction
from redtab.core.domain import Domain
from redtab.core.errors import InputError
from redtab.core.schema import Schema
from redtab.defenses.serving.service import ClientGuard, answer_only
from redtab.models.scoring import scorer
from redtab.models.training import train

_CALIBRATION_ROWS = 20_000


class ValidateRows:
    """Refuse every row that breaks the domain's schema. The rest of its batch is answered."""

    @checked
    def __init__(self, domain: Domain) -> None:
        self.schema = domain.schema

    def __call__(self, score: ScoreFunction) -> ScoreFunction:
        return lambda rows: answer_only(score, *read_rows(self.schema, rows))


def read_rows(schema: Schema, rows: pd.DataFrame) -> tuple[pd.DataFrame, Mask]:
    """`rows` with text in numeric columns read as numbers, and which of them are valid."""
    schema.require_columns(rows)
    readable = np.ones(len(rows), dtype=bool)
    texts = [c.name for c in schema if c.numeric and rows[c.name].dtype.kind not in "iufb"]
    rows = rows.copy() if texts else rows
    for name in texts:
        numbers = pd.to_numeric(rows[name].astype(object), errors="coerce")
        readable &= (numbers.notna() | rows[name].isna()).to_numpy()
        rows[name] = numbers.array
    return rows, readable & schema.valid(rows)


class QueryBudget(ClientGuard[tuple[float, int]]):
    """Answer at most so many `rows` for each client, in all or in each period of `seconds`."""

    @checked
    def __init__(
        self,
        rows: int,
        *,
        seconds: float = math.inf,
        max_clients: int = 100_000,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if not 1 <= rows < math.inf or not seconds > 0:
            raise InputError("A budget needs at least one row, and a period above 0 seconds.")
        super().__init__(max_clients)
        self.rows, self.seconds, self._clock = int(rows), seconds, clock

    def admit(self, rows: pd.DataFrame, client: Hashable = None) -> Mask:
        with self._lock:
            now = self._clock()
            since, spent = self._clients.get(client, (now, 0))
            if now - since >= self.seconds:
                since, spent = now, 0
            granted = min(len(rows), self.rows - spent)
            self._remember(client, (since, spent + granted))
        return np.arange(len(rows)) < granted


class BenchmarkCheck:
    """Refuse a row that the model would pass, if a simple `benchmark` finds it far riskier.

    A change that slips through a gap in a complex model seldom fools a simple one too. The cut-off
    refers a `share` of honest `traffic` (by default the test rows) to a person. The benchmark is
    by default a logistic regression on the training rows.
    """

    @checked
    def __init__(
        self,
        model: Any,
        domain: Domain,
        *,
        benchmark: Any = None,
        share: float = 0.01,
        traffic: pd.DataFrame | None = None,
    ) -> None:
        traffic = domain.test if traffic is None else traffic
        if not 0 < share < 1 or not len(traffic):
            raise InputError("Give a share of rows to refer between 0 and 1, and some traffic.")
        if benchmark is None:
            benchmark = train("logistic", domain.sample(_CALIBRATION_ROWS))
        score = scorer(model, domain)
        self.benchmark, self.threshold = scorer(benchmark, domain), score.threshold(domain)
        traffic = traffic.iloc[:: math.ceil(len(traffic) / _CALIBRATION_ROWS)]
        doubts = self._doubt(traffic, score(traffic))
        self.limit = max(0.0, float(np.quantile(doubts, 1 - share, method="higher")))

    def __call__(self, score: ScoreFunction) -> ScoreFunction:
        def serve(rows: pd.DataFrame) -> Floats:
            scores = score(rows)
            return np.where(self._doubt(rows, scores) > self.limit, np.nan, scores)

        return serve

    def _doubt(self, rows: pd.DataFrame, scores: Floats) -> Floats:
        """For each passed row, how far the benchmark's log-odds lie above the model's."""
        second = answer_only(self.benchmark, rows, scores < self.threshold)
        simple, own = (logit(np.clip(values, 1e-3, 1 - 1e-3)) for values in (second, scores))
        return np.asarray(np.nan_to_num(simple - own))
