"""Confidence masking: rounded scores, decisions only, or noise. None changes a decision."""

import hashlib
import math

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from redtab.core.arguments import checked, require_threshold
from redtab.core.arrays import Floats, ScoreFunction, canonical
from redtab.core.errors import InputError
from redtab.core.schema import Schema


class AnswerGuard:
    """A guard that alters scores and refuses nothing. A score of `threshold` or more is flagged."""

    @checked
    def __init__(self, threshold: float) -> None:
        require_threshold(threshold)
        self.threshold = threshold

    def __call__(self, score: ScoreFunction) -> ScoreFunction:
        def serve(rows: pd.DataFrame) -> Floats:
            scores = np.array(score(rows), dtype=np.float64)
            if (answered := ~np.isnan(scores)).any():
                scores[answered] = self.alter(scores[answered], rows[answered])
            return scores

        return serve

    def alter(self, scores: Floats, rows: pd.DataFrame) -> Floats:
        """What to answer for `rows` in place of their `scores`."""
        raise NotImplementedError


class DecisionsOnly(AnswerGuard):
    """Answer 1.0 for a flagged row and 0.0 for any other."""

    def alter(self, scores: Floats, rows: pd.DataFrame) -> Floats:
        return (scores >= self.threshold).astype(np.float64)


class RoundScores(AnswerGuard):
    """Round each score to the nearest value with so many `decimals` that gets the same decision."""

    @checked
    def __init__(self, threshold: float, *, decimals: int = 1) -> None:
        super().__init__(threshold)
        if decimals not in range(13):
            raise InputError(f"Round to between 0 and 12 decimals, not {decimals}.")
        self.decimals = decimals

    def alter(self, scores: Floats, rows: pd.DataFrame) -> Floats:
        scale = 10.0**self.decimals
        steps, flagged = np.round(scores * scale), scores >= self.threshold
        crossed = (steps / scale >= self.threshold) != flagged
        return np.asarray((steps + crossed * np.where(flagged, 1, -1)) / scale)


class RepeatableNoise(AnswerGuard):
    """Add normal noise of `scale` to the log-odds. A record always gets the same noise.

    Asking again therefore cannot average it away. Keep the `key` secret, since whoever has it can
    subtract the noise. Noise that would cross the threshold is reflected from it.
    """

    @checked
    def __init__(
        self, threshold: float, schema: Schema, *, key: str | bytes, scale: float = 0.5
    ) -> None:
        super().__init__(threshold)
        if not isinstance(key, str | bytes) or not key or not 0 < scale < math.inf:
            raise InputError("Give a secret key, as text or bytes, and a scale above 0.")
        self.schema, self.scale = schema, scale
        self._key = hashlib.sha256(key.encode() if isinstance(key, str) else key).digest()

    def alter(self, scores: Floats, rows: pd.DataFrame) -> Floats:
        own, cut = (logit(np.clip(values, 1e-9, 1 - 1e-9)) for values in (scores, self.threshold))
        flagged = scores >= self.threshold
        distance = np.abs(own + self.scale * self._noise(rows) - cut)
        above = np.maximum(expit(cut + distance), self.threshold)
        below = np.minimum(expit(cut - distance), np.nextafter(self.threshold, 0))
        return np.asarray(np.where(flagged, above, below))

    def _noise(self, rows: pd.DataFrame) -> Floats:
        # At the schema's precision, so that 1, 1.0 and 1.0000001 are one record.
        pairs = zip(self.schema, self.schema.encode(rows).T, strict=True)
        cells = np.column_stack([column.round(values) for column, values in pairs])
        cells = canonical(cells).astype("<f8", order="C")
        hashes = (hashlib.blake2b(row.tobytes(), key=self._key, digest_size=4) for row in cells)
        draws = np.frombuffer(b"".join(each.digest() for each in hashes), dtype="<u4")
        return np.asarray(ndtri((draws + 0.5) / 2**32))
