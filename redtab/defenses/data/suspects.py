"""The form in which every data filter answers, and what is done with the answer.

A filter takes a domain and returns a frame on the index of `domain.train`, with a `score`
(higher is more suspect; NaN where a row was not examined) and a `flagged` column.
"""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
import pandas as pd

from redtab.core.arguments import checked
from redtab.core.arrays import Floats, Mask, in_order_of, top_rows
from redtab.core.domain import Domain
from redtab.core.errors import InputError, require_known


def suspects(rows: pd.DataFrame, scores: Floats, flagged: Mask) -> pd.DataFrame:
    """A filter's answer for `rows`."""
    return pd.DataFrame({"score": scores, "flagged": flagged}, index=rows.index)


def flag_highest(rows: pd.DataFrame, scores: Floats, count: int) -> pd.DataFrame:
    """A filter's answer that flags the `count` highest scores."""
    examined = int((~np.isnan(scores)).sum())
    if not 0 <= count <= examined:
        raise InputError(f"Cannot remove {count:,} rows: {examined:,} were examined.")
    return suspects(rows, scores, top_rows(scores, count))


@checked
def remove_flagged(domain: Domain, verdicts: pd.DataFrame | pd.Series) -> Domain:
    """The domain without the training rows that a filter flagged, ready for retraining.

    `verdicts` is a filter's answer, or its `flagged` column.
    """
    if isinstance(verdicts, pd.DataFrame):
        require_known("column", ["flagged"], verdicts.columns)
        verdicts = verdicts["flagged"]
    if verdicts.dtype.kind != "b":
        raise InputError("The verdicts must be true or false for each training row.")
    return domain.without(verdicts)


@checked
def remove_at_random(domain: Domain, *, remove: int, seed: int = 0) -> pd.DataFrame:
    """The control for any filter: flag as many rows labelled negative, at random."""
    domain.require_training()
    scores = np.random.default_rng(seed).random(len(domain.train))
    return flag_highest(domain.train, np.where(domain.labels(domain.train), np.nan, scores), remove)


@checked
def catch_curve(verdicts: pd.DataFrame, poison: Mask, removed: Iterable[int]) -> pd.Series:
    """How much of the `poison` is caught as the highest-scoring rows are removed."""
    require_known("column", ["score"], verdicts.columns)
    scores, counts = verdicts["score"].to_numpy(dtype=np.float64), list(removed)
    poison = np.asarray(in_order_of(verdicts.index, poison), dtype=bool)
    whole = all(isinstance(n, Integral) and int(n) >= 0 for n in counts)
    if poison.shape != scores.shape or not whole:
        raise InputError("Give a mask with one value for each verdict, and whole counts from 0 up.")
    caught = {count: int(poison[top_rows(scores, count)].sum()) for count in counts}
    return pd.Series(caught, name="caught").rename_axis("removed")
