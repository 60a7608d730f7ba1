"""Dates stay as they were written. They are parsed only to put rows in order."""

import re
import warnings
from typing import Any

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from redtab.core.errors import InputError

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(\w{3,9},? )?("
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|(19|20)\d\d-(0\d|1[012])"
    rf"|(\d\d?[-/. ]*)?{_MONTH}[-/., ]+(\d\d?[-/, ]+)?\d\d(\d\d)?"
    r")(,?[T ]+\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
)


def looks_like_dates(cells: pd.Series) -> bool:
    """Whether a column without gaps holds dates or times of day."""
    if cells.dtype.kind in "iufbmM":
        return cells.dtype.kind in "mM"
    return mostly_match(cells.astype(str), _DATE)


def mostly_match(text: pd.Series, pattern: str) -> bool:
    """Whether over nine cells in ten fit a pattern, wherever the others are."""
    counts = text.value_counts(sort=False)
    return bool(
        counts[counts.index.str.fullmatch(f"(?:{pattern})", case=False)].sum() > 0.9 * len(text)
    )


def as_times(cells: pd.Series, date_format: str | None = None) -> pd.Series:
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
