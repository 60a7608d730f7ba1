"""A monitor that flags clients who probe the model."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import ndtri

from redtab.core.arguments import checked
from redtab.core.arrays import Floats, Mask, canonical
from redtab.core.domain import Domain
from redtab.core.errors import InputError
from redtab.core.schema import Schema
from redtab.defenses.serving.refusal import read_rows
from redtab.defenses.serving.service import ClientGuard

REASONS = ("rows unlike real traffic", "a sweep of one column", "near-duplicate rows")
WINDOW = 64
MIN_TRAFFIC = 100
_LANDMARKS, _CALIBRATION_ROWS, _BLOCK, _COMMON_LEVELS = 1500, 4000, 500, 20

_Cells = NDArray[np.uint32]


@dataclass(frozen=True)
class Alarm:
    """Why a client was flagged, and at which of its queries, counting from 1."""

    query: int
    reason: str


@dataclass
class _History:
    recent: _Cells
    evidence: Floats | float = 0.0
    queries: int = 0
    alarm: Alarm | None = None
    lock: Lock = field(default_factory=Lock)


class ProbeMonitor(ClientGuard[_History]):
    """Flag a client whose rows are often unlike real `traffic`, or often nearly repeat each other.

    `traffic` is honest rows in their order of arrival, by default the training rows. Each sign of
    probing feeds a CUSUM test (Page 1954), set so that at most `false_alarms` of clients who send
    1,000 honest rows are flagged. A flagged client is refused from then on, unless `refuse` is
    false, and `on_alarm(client, alarm)` is called once. Memory holds 64 rows for each of at most
    `max_clients`.
    """

    @checked
    def __init__(
        self,
        domain: Domain,
        *,
        traffic: pd.DataFrame | None = None,
        false_alarms: float = 0.01,
        refuse: bool = True,
        on_alarm: Callable[[Hashable, Alarm], object] | None = None,
        max_clients: int = 10_000,
        seed: int = 0,
    ) -> None:
        super().__init__(max_clients)
        traffic = domain.reference if traffic is None else traffic
        if len(traffic) < MIN_TRAFFIC:
            raise InputError(f"The monitor needs {MIN_TRAFFIC} honest rows, not {len(traffic)}.")
        if not 0 < false_alarms < 1:
            raise InputError(f"false_alarms must lie between 0 and 1, not {false_alarms}.")
        self.schema, self.refuse, self.on_alarm = domain.schema, refuse, on_alarm
        # Runs of consecutive rows keep the bursts that honest traffic has.
        rng, length = np.random.default_rng(seed), min(250, len(traffic) // 10)
        runs = len(traffic) // length
        chosen = rng.permutation(runs)[: min(runs // 2, _CALIBRATION_ROWS // length)]
        held_out = np.isin(np.arange(len(traffic)) // length, chosen)
        landmarks = traffic.iloc[rng.permutation(np.flatnonzero(~held_out))[:_LANDMARKS]]
        self._map = _TrafficMap(self.schema, self.schema.encode(landmarks))
        matrix = self.schema.encode(traffic[held_out])
        distances = self._map.distances(matrix)
        self._far = float(np.quantile(distances, 0.98))
        # What a new client has sent: rows that no real one resembles.
        self._blank = np.full((WINDOW, matrix.shape[1]), 0xFFFFFFFF, dtype=np.uint32)
        signs = np.c_[distances > self._far, _repeats(_cells(matrix), self._blank)]
        # Honest clients differ from one another, so allow them well over the average rate.
        honest = np.minimum(2 * signs.mean(axis=0) + 0.15, 0.99)
        probing = (1 + honest) / 2
        self._rise, self._fall = np.log(probing / honest), math.log(0.5)
        bursts = self._accumulate(signs, 0.0).max(axis=0)
        self._limits = np.maximum(math.log(1000 * len(REASONS) / false_alarms), 1.5 * bursts)

    def admit(self, rows: pd.DataFrame, client: Hashable = None) -> Mask:
        with self._lock:
            history = self._clients.get(client) or _History(self._blank)
            self._remember(client, history)
        with history.lock:
            before, alarm = history.queries, self._observe(history, rows)
        if alarm is not None and self.on_alarm is not None and alarm.query > before:
            self.on_alarm(client, alarm)
        allowed = alarm.query - 1 - before if alarm is not None and self.refuse else len(rows)
        return np.arange(len(rows)) < allowed

    def alarm(self, client: Hashable = None) -> Alarm | None:
        """The client's alarm, if it has one."""
        history = self._clients.get(client)
        return None if history is None else history.alarm

    def review(self, rows: pd.DataFrame) -> Alarm | None:
        """The alarm that a new client would raise by sending `rows` in order. Nothing is kept."""
        return self._observe(_History(self._blank), rows)

    def _observe(self, history: _History, rows: pd.DataFrame) -> Alarm | None:
        """Add `rows` to a client's history, up to its alarm."""
        for start in range(0, len(rows), _BLOCK):
            if history.alarm is not None:
                break
            block, valid = read_rows(self.schema, rows.iloc[start : start + _BLOCK])
            matrix = self.schema.encode(block)
            cells, unusual = _cells(matrix), ~valid | (self._map.distances(matrix) > self._far)
            signs = np.c_[unusual, _repeats(cells, history.recent)]
            evidence = self._accumulate(signs, history.evidence)
            if len(over := np.argwhere(evidence >= self._limits)):
                history.alarm = Alarm(history.queries + int(over[0, 0]) + 1, REASONS[over[0, 1]])
            history.recent = np.vstack([history.recent, cells])[-WINDOW:].copy()
            history.evidence, history.queries = evidence[-1].copy(), history.queries + len(cells)
        return history.alarm

    def _accumulate(self, signs: Mask, start: Floats | float) -> Floats:
        """The CUSUM after each row: summed log-likelihood ratios, restarted whenever below 0."""
        sums = start + np.cumsum(np.where(signs, self._rise, self._fall), axis=0)
        return np.asarray(sums - np.minimum(np.minimum.accumulate(sums, axis=0), 0))


def _repeats(cells: _Cells, recent: _Cells) -> Mask:
    """Per row, whether it differs from a `recent` one in one column, and whether in a few.

    An exact repeat teaches a client nothing, and honest ones retry, so it does not count.
    """
    earlier = sliding_window_view(np.vstack([recent, cells[:-1]]), WINDOW, axis=0)
    parts = [slice(start, start + _BLOCK) for start in range(0, len(cells), _BLOCK)]
    changed = [(earlier[p] != cells[p, :, None]).sum(axis=1).min(axis=1) for p in parts]
    fewest = np.concatenate(changed)[:, None]
    return np.asarray((fewest > 0) & (fewest <= [1, max(2, cells.shape[1] // 4)]))


class _TrafficMap:
    """Distances to the nearest honest row, with each number as a normal score of its rank."""

    def __init__(self, schema: Schema, landmarks: Floats) -> None:
        self.schema = schema
        self.known = [
            np.sort(values[~np.isnan(values)])
            if column.numeric
            else pd.Series(values).value_counts().index.to_numpy()[:_COMMON_LEVELS]
            for column, values in zip(schema, landmarks.T, strict=True)
        ]
        self.points = self._place(landmarks)
        self.lengths = (self.points**2).sum(axis=1)

    def distances(self, matrix: Floats) -> Floats:
        points = self._place(matrix)
        nearest = (points @ (-2 * self.points.T) + self.lengths).min(axis=1)
        # Rounded, so that a row on the cut-off is judged alike in a batch of any size.
        return np.asarray(np.round(nearest + (points**2).sum(axis=1), 6))

    def _place(self, matrix: Floats) -> Floats:
        parts = []
        for column, values, known in zip(self.schema, matrix.T, self.known, strict=True):
            if column.numeric:
                ranks = np.searchsorted(known, values) + np.searchsorted(known, values, "right")
                scores = ndtri((ranks / 2 + 0.5) / (len(known) + 1))
                parts.append(np.where(np.isnan(values), 0, scores))
            else:
                parts.append(values[:, None] == known)
            if column.gaps:
                parts.append(np.isnan(values))
        return np.column_stack(parts).astype(np.float64)


def _cells(matrix: Floats) -> _Cells:
    """Each cell as 32 bits that are equal where the values are, missing values included."""
    hashes = pd.util.hash_array(canonical(matrix).ravel())
    return hashes.astype(np.uint32).reshape(matrix.shape)
