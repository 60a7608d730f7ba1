"""Splitting one table into training and test rows."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from redtab.core.arrays import Mask
from redtab.core.domain import Split
from redtab.core.errors import InputError
from redtab.domains.description import SplitSection


def choose_test_rows(
    rows: pd.DataFrame, positive: Mask, split: SplitSection, seed: int
) -> tuple[Mask, Split, str]:
    """Which rows are test rows, the kind of split, and a note that describes it."""
    rng, by = np.random.default_rng(seed), split.time or split.group
    if by is not None and (gaps := rows[by].isna()).any():
        raise InputError(f"Row {gaps.idxmax()} has no value in {by!r}, which the split needs.")
    if split.time is not None:
        test = _latest(rows[split.time], split)
        return test, "time", f"The {test.sum():,} latest rows by {by!r} are the test rows."
    if split.group is not None:
        codes, groups = pd.factorize(rows[split.group])
        if len(groups) < 2:
            raise InputError(f"A split by {by!r} needs at least two groups.")
        test = _last_share(rng.permutation(len(groups))[codes], split.test_share)
        return test, "group", f"Whole groups of {by!r} make up the {test.sum():,} test rows."
    test = np.zeros(len(rows), dtype=bool)
    for members in (np.flatnonzero(positive), np.flatnonzero(~positive)):
        if len(members) < 2:
            raise InputError(
                "A class has only one row, so it cannot be both trained on and tested."
            )
        count = np.clip(round(split.test_share * len(members)), 1, len(members) - 1)
        test[rng.permutation(members)[:count]] = True
    return test, "random", f"A random {split.test_share:.0%} of each class are the test rows."


def _latest(cells: pd.Series, split: SplitSection) -> Mask:
    times = _as_times(cells, split.date_format)
    if split.test_from is None:
        if times.nunique() < 2:
            raise InputError(f"A split by {cells.name!r} needs at least two different times.")
        return _last_share(pd.factorize(times, sort=True)[0], split.test_share)
    start: Any = split.test_from
    try:
        dated = times.dtype.kind == "M"
        start = pd.to_datetime(str(start), format="ISO8601", utc=True) if dated else float(start)
    except (TypeError, ValueError):
        form = "a date such as 2024-01-31" if dated else "a number"
        raise InputError(f"test_from must be {form}, like {cells.name!r}.") from None
    test: Mask = (times >= start).to_numpy(dtype=bool)
    if test.all() or not test.any():
        raise InputError(f"test_from must lie within {times.min()} to {times.max()}.")
    return test


def _as_times(cells: pd.Series, date_format: str | None = None) -> pd.Series:
    """A column without gaps as numbers or moments. Day and month are never guessed."""
    if cells.dtype.kind in "iuf" and date_format is None:
        return cells
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True)
    text = cells.astype(str)
    formats = [date_format or "ISO8601"]
    if date_format is None and not re.match(r"\d{4}-\d\d", text.iloc[0]):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            year_first = re.match(r"\d{4}", text.iloc[0])
            orders = (False,) if year_first else (False, True)
            # "May" alone would not show whether months are written in full.
            example = next((cell for cell in text if "may" not in cell.lower()), text.iloc[0])
            guessed = {guess_datetime_format(example, dayfirst=order) for order in orders}
        formats = sorted(filter(None, guessed)) or formats
    try:
        readings = [pd.to_datetime(text, format=f, errors="coerce", utc=True) for f in formats]
    except (ValueError, re.error) as error:
        raise InputError(f"The date format cannot be used: {error}") from None
    whole = [reading for reading in readings if not reading.hasnans]
    if whole and whole[0].equals(whole[-1]):
        return whole[0]
    best = min(readings, key=lambda reading: reading.isna().sum())
    doubtful: Any = whole[0] != whole[-1] if whole else best.isna()
    fault = "could have the day or the month first" if whole else "is not a date like the others"
    row, cell = next(iter(text[doubtful].items()))
    raise InputError(
        f"Row {row}, column {cells.name!r}: {cell!r} {fault}. "
        'Set date_format, such as "%d/%m/%Y", under [split] in the description.'
    )


def _last_share(ranks: np.ndarray, share: float) -> Mask:
    """The rows of the highest ranks, cut between two ranks as near to `share` as can be."""
    above = len(ranks) - np.cumsum(np.bincount(ranks))[:-1]
    return np.asarray(ranks > np.argmin(np.abs(above - share * len(ranks))))
