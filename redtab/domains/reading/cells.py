"""From columns of text to numbers, booleans and levels, with a note for each liberty taken."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from redtab.core.arrays import EXACT_FLOATS
from redtab.core.errors import InputError
from redtab.domains.reading.numbers import (
    GAPS,
    GAPS_AMONG_NUMBERS,
    Readings,
    looks_numeric,
    plain_numbers,
    with_hexadecimals,
    written_numbers,
)
from redtab.domains.reading.sheet import Sheet


def listing(names: Sequence[Any], limit: int = 6) -> str:
    """Some names for a message."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(repr, names[:limit])) + more


def tidy(text: str) -> str:
    """Text without differences that cannot be seen: no-break spaces and separate accents."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


class Typist:
    """Types the columns of one sheet. They share one decimal mark, so they are typed together."""

    def __init__(self, sheet: Sheet, gaps: Sequence[str] | None, decimal: str | None) -> None:
        self.sheet, self.decimal = sheet, decimal
        usual = GAPS if sheet.unset is None else [sheet.unset]
        self.gaps = ["", *(usual if gaps is None else gaps)]
        self.columns_by_remark: dict[str, list[str]] = defaultdict(list)

    @property
    def notes(self) -> list[str]:
        return [
            f"{remark} in {listing(names)}." for remark, names in self.columns_by_remark.items()
        ]

    def frame(self, names: Sequence[str], text: Collection[str]) -> pd.DataFrame:
        """The typed table. The columns in `text` stay text, in their own letter case."""
        cells, numbers = {}, {}
        shown: set[str] = set()
        for position, (name, column) in enumerate(zip(names, self.sheet.columns, strict=True)):
            if column.type != pa.string():
                cells[name] = column
                if column.type == pa.float64() and position not in self.sheet.stored:
                    shown.add(".")
                continue
            cells[name], readings = self._read(name, column, name in text)
            if readings is None:
                continue
            numbers[name] = readings
            if position in self.sheet.stored and "." in readings.by_mark and _has(column, "."):
                numbers[name] = replace(readings, by_mark={".": readings.by_mark["."]})
            elif len(readings.by_mark) == 1:
                shown.update(readings.by_mark)
        typed = {}
        # Each column's memory is given up as soon as it is converted.
        self.sheet.columns = []
        for name in names:
            column = cells.pop(name)
            if name in numbers:
                typed[name] = self._numbers(name, column, numbers.pop(name), shown)
            elif column.type != pa.string():
                typed[name] = _writable(column)
            else:
                typed[name] = column.to_pandas() if name in text else self._words(name, column)
        return pd.DataFrame(typed, copy=False)

    def _read(
        self, name: str, cells: pa.ChunkedArray, as_text: bool
    ) -> tuple[pa.ChunkedArray, Readings | None]:
        # A declared gap may itself be a number, such as -999.
        quick = not as_text and not any(map(looks_numeric, self.gaps))
        if quick and (readings := plain_numbers(cells)):
            return cells, readings
        logged = self.sheet.unset is not None
        trimmed = cells if logged and as_text else pc.utf8_trim_whitespace(cells)
        remarks: list[str] = []
        words = _blank(trimmed, pc.is_in(trimmed, pa.array(self.gaps)), remarks)
        readings = None if as_text else plain_numbers(words)
        if readings is None and not as_text:
            extra: list[str] = []
            marks = pc.is_in(pc.utf8_lower(words), pa.array(GAPS_AMONG_NUMBERS))
            amounts = _blank(words, marks, extra)
            if amounts.null_count < len(amounts):
                readings = plain_numbers(amounts) or with_hexadecimals(amounts)
                # In a log, a comma parts the members of a set.
                readings = readings or (None if logged else written_numbers(amounts))
            if readings is not None:
                words, remarks = amounts, remarks + extra
        if readings is None and not trimmed.equals(cells):
            remarks.append("Trimmed spaces round the text")
        for remark in remarks:
            self.columns_by_remark[remark].append(name)
        return words, readings

    def _numbers(self, name: str, cells: pa.ChunkedArray, found: Readings, shown: set[str]) -> Any:
        mark = self._mark(name, cells, found, shown)
        numbers, remarks = found.by_mark[mark], list(found.remarks)
        if mark == "," and found.by_mark.get(".") is not numbers:
            remarks.append("with a decimal comma")
        start = cells[:1000]
        if pc.any(pc.match_substring_regex(start, r"^0\d")).as_py():
            remarks.append("without leading zeros")
        if mark == "." and _has(start, ","):
            remarks.append("with commas between thousands")
        if _too_large_for_floats(numbers):
            whole = pc.all(pc.match_substring_regex(cells, r"^\d+$")).as_py()
            if whole and not pa.types.is_integer(numbers.type):
                self.columns_by_remark["Kept very long whole numbers as text"].append(name)
                return cells.to_pandas()
        for remark in remarks:
            self.columns_by_remark[f"Read numbers {remark}"].append(name)
        return _writable(numbers)

    def _mark(self, name: str, cells: pa.ChunkedArray, found: Readings, shown: set[str]) -> str:
        if not found.ambiguous:
            return next(iter(found.by_mark))
        marked = pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()
        example = cells[marked].as_py()
        if self.decimal is not None:
            return self.decimal
        if len(shown) == 1:
            return next(iter(shown))
        if self.sheet.separator == "," or self.sheet.unset is not None:
            return "."
        raise InputError(
            f"Row {self.sheet.rows[marked]}, column {name!r}: {example!r} could have decimals or "
            "thousands. Save the file without marks between thousands, or set "
            'decimal = "." or decimal = "," under [file] in a description.'
        )

    def _words(self, name: str, cells: pa.ChunkedArray) -> Any:
        if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            written = pc.unique(cells.drop_null())
            if not (tidied := pa.array(map(tidy, written.to_pylist()))).equals(written):
                self.columns_by_remark["Evened out accents and no-break spaces"].append(name)
                cells = tidied.take(pc.index_in(cells, written))
        counts = pc.value_counts(cells.drop_null())
        levels, lowered = counts.field("values"), pc.utf8_lower(counts.field("values"))
        distinct = pc.unique(lowered)
        if len(distinct) <= 2 and set(distinct.to_pylist()) <= {"true", "false"}:
            return pc.equal(pc.utf8_lower(cells), "true").to_pandas()
        if len(distinct) < len(levels) and self.sheet.unset is None:
            usual = _usual_spellings(levels.to_pylist(), counts.field("counts").to_pylist())
            if usual is not None:
                self.columns_by_remark["Merged levels that differ only in letter case"].append(name)
                cells = pa.array(usual).take(pc.index_in(cells, levels))
        return cells.to_pandas()


def _too_large_for_floats(numbers: pa.ChunkedArray) -> bool:
    return any(abs(end or 0) > EXACT_FLOATS for end in pc.min_max(numbers).as_py().values())


def _writable(numbers: pa.ChunkedArray) -> Any:
    if numbers.type == pa.int64() and numbers.null_count and _too_large_for_floats(numbers):
        return numbers.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    # A table's conversion copies, into memory that Arrow has freed. An array's may only lend.
    return pa.table({"": numbers}).to_pandas()[""]


def _has(cells: pa.ChunkedArray, text: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, text)).as_py())


def _blank(cells: pa.ChunkedArray, gaps: pa.ChunkedArray, remarks: list[str]) -> pa.ChunkedArray:
    if not pc.any(gaps).as_py():
        return cells
    remarks += [f"Read {g!r} as a gap" for g in pc.unique(cells.filter(gaps)).to_pylist() if g]
    return pc.if_else(gaps, None, cells)


def _usual_spellings(levels: list[str], counts: list[int]) -> list[str] | None:
    """The commonest spelling of each level, or None for codes such as ShAD and ShAd."""
    usual: dict[str, str] = {}
    unusual: set[str] = set()
    for _, level in sorted(
        zip(counts, levels, strict=True), key=lambda pair: (-pair[0], pair[1].swapcase())
    ):
        key = level.lower()
        usual.setdefault(key, level)
        if level not in (key, level.upper(), level.title(), level.capitalize()):
            if key in unusual:
                return None
            unusual.add(key)
    return [usual[level.lower()] for level in levels]
