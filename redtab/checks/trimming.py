"""A user's table without some of its rows, and with every other cell as it was stored."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from python_calamine import CellError

from redtab.core.errors import InputError
from redtab.domains.description import Description
from redtab.domains.reading.delimited import as_utf8
from redtab.domains.reading.table import is_parquet, read_table, unpack
from redtab.domains.reading.workbook import is_workbook, stored_cells
from redtab.report.text import xml_safe


def without_rows(stated: Description, rows: pd.Index) -> tuple[str, bytes]:
    """The suffix and contents of the table that `stated` names, less the numbered `rows`."""
    source, dropped = Path(str(stated.file.path)), set(rows)
    original = source.read_bytes()
    if not dropped:
        return source.suffix, original
    data, sheet = unpack(original, stated.file.sheet)
    if is_parquet(data):
        return ".parquet", _parquet(data, rows)
    if is_workbook(data):
        cells = enumerate(stored_cells(data, sheet)[0], start=1)
        return ".xlsx", _workbook(row for number, row in cells if number not in dropped)
    suffix = source.suffix if data is original else ".csv"
    return suffix, _text(data, stated, rows)


def _parquet(data: bytes, rows: pd.Index) -> bytes:
    from pyarrow import parquet

    table, stream = parquet.read_table(io.BytesIO(data)), io.BytesIO()
    kept = ~np.isin(np.arange(len(table)) + 1, rows)
    # pandas stores an index of evenly spaced ids as a range, which would not survive a gap.
    first, *_ = (table.schema.pandas_metadata or {}).get("index_columns") or [""]
    if isinstance(first, dict) and (first["name"], first["start"], first["step"]) != (None, 0, 1):
        table = pa.Table.from_pandas(table.to_pandas(), preserve_index=True)
    parquet.write_table(table.filter(kept), stream)
    return stream.getvalue()


def _workbook(rows: Iterable[list[Any]]) -> bytes:
    book, stream = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in rows:
        sheet.append([_cell(sheet, value) for value in row])
    book.save(stream)
    return stream.getvalue()


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, str):
        cell = WriteOnlyCell(sheet, xml_safe(value))
        # The prefix keeps the cell from becoming a formula, even after someone edits it.
        cell.data_type, cell.quotePrefix = "s", True
    elif isinstance(value, CellError):
        cell = WriteOnlyCell(sheet, xml_safe(value.value))
        cell.data_type = "e"
    elif type(value) in (int, float):
        # openpyxl would write 16 digits, and a float may need 17.
        cell = WriteOnlyCell(sheet, repr(value).removesuffix(".0"))
        cell.data_type = "n"
    else:
        cell = WriteOnlyCell(sheet, value)
    return cell


def _text(data: bytes, stated: Description, rows: pd.Index) -> bytes:
    """Dropping lines keeps every byte. Where a row ends is a guess, so the result is read back."""
    options: dict[str, Any] = stated.file.model_dump(exclude={"path", "test"})
    if b"\0" in data[:8]:  # UTF-16 or UTF-32, whose lines do not end with one byte.
        data, options["encoding"] = as_utf8(data, stated.file.encoding)[0], None

    def read(content: bytes, **more: Any) -> pd.DataFrame:
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "table")).write_bytes(content)
            return read_table(copy, stated.data.names, **options | more)

    as_written = {"text": list(read(data).columns), "gaps": []}
    remaining, dropped = read(data, **as_written).drop(index=rows).reset_index(drop=True), set(rows)
    lines = data.splitlines(keepends=True)
    for records in (lines, _with_closed_quotes(lines)):
        shorter = b"".join(line for n, line in enumerate(records, start=1) if n not in dropped)
        with suppress(InputError):
            if read(shorter, **as_written).reset_index(drop=True).equals(remaining):
                return shorter
    return remaining.to_csv(index=False).encode()


def _with_closed_quotes(lines: list[bytes]) -> Iterator[bytes]:
    """The lines, with those of a quoted cell joined."""
    start, quotes = 0, 0
    for end, line in enumerate(lines, start=1):
        if not (quotes := quotes + line.count(b'"')) % 2 or end == len(lines):
            yield b"".join(lines[start:end])
            start = end
