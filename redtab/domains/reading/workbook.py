"""Excel and OpenDocument workbooks, through calamine."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from types import NoneType
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from redtab.core.arrays import EXACT_FLOATS, Floats
from redtab.core.errors import InputError, one_line, require_known
from redtab.domains.reading.cells import listing
from redtab.domains.reading.sheet import HEAD_ROWS, Sheet, check_size, locate
from redtab.domains.reading.xlsx_size import check_xlsx

# Cells become Python objects one batch at a time. A batch of this size stays in the CPU's cache.
_BATCH_CELLS, _FEWEST_ROWS = 25_000, 200
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
Merges = list[tuple[tuple[int, int], tuple[int, int]]]


def is_workbook(data: bytes) -> bool:
    """Whether the bytes are an old binary workbook, or a zip laid out as a newer one."""
    if not data.startswith(b"PK\x03\x04"):
        return data.startswith(b"\xd0\xcf\x11\xe0")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(size=sum(member.file_size for member in archive.infolist()))
        return not {"[Content_Types].xml", "content.xml"}.isdisjoint(archive.namelist())


def open_workbook(
    data: bytes, sheet: str | None
) -> tuple[CalamineWorkbook, CalamineSheet, list[str]]:
    """The workbook, its named sheet or else the visible one that holds the most, and notes."""
    try:
        check_xlsx(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        require_known("sheet", [] if sheet is None else [sheet], book.sheet_names)
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        wanted = visible if sheet is None else [sheet]
        pages = [open_sheet(book, name) for name in wanted]
        filled = [page for page in pages if page.height]
    except CalamineError as error:
        raise InputError(f"The workbook is damaged or protected. {one_line(error)}") from None
    if not filled:
        raise InputError("The workbook holds no table.")
    page = max(filled, key=lambda page: page.height * page.width)
    check_size(page.height, page.width)
    others = [other.name for other in filled if other is not page]
    note = f"Read the largest sheet, {page.name!r}, and not {listing(others)}."
    return book, page, [note] if others else []


def open_sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def stored_cells(data: bytes, page: CalamineSheet, notes: list[str]) -> Iterator[list[Any]]:
    """A sheet's rows, with a cell that is merged downwards in each of its rows.

    An empty cell is None, and one such as #DIV/0! is a `CellError`.
    """
    try:
        merges = page.merged_cell_ranges
    except MergedCellsNotSupported:
        merges = _ods_merges(data, page.name)
    starting = defaultdict(list)
    for (top, column), (bottom, _) in merges:
        if bottom > top:
            starting[top].append((column, bottom))
    if starting:
        notes.append("Read each cell that is merged downwards in all of its rows.")
    # calamine gives the empty rows above a table, but not the empty columns beside it.
    margin: list[Any] = [None] * (page.start or (0, 0))[1]
    merged: dict[int, tuple[int, Any]] = {}
    for number, cells in enumerate(page.iter_rows(preserve_errors=True, empty_as_none=True)):
        row = margin + cells
        for column, bottom in starting.get(number, ()):
            if column < len(row):
                merged[column] = bottom, row[column]
        for column, (bottom, value) in merged.items():
            if number <= bottom and row[column] is None:
                row[column] = value
        yield row


def _ods_merges(data: bytes, sheet: str) -> Merges:
    """The cells that span rows in an OpenDocument sheet, which calamine does not list."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        content = archive.read("content.xml")
    merges: Merges = []
    if not re.search(rb'number-rows-spanned="(?!1")', content):
        return merges
    top, name = 0, ""
    for event, row in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if (event, row.tag) == ("start", f"{_ODS}table"):
            name = row.get(f"{_ODS}name", "")
        elif (event, row.tag, name) == ("end", f"{_ODS}table-row", sheet):
            column = 0
            for cell in row:
                if below := int(cell.get(f"{_ODS}number-rows-spanned", 1)) - 1:
                    merges.append(((top, column), (top + below, column)))
                column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
            top += int(row.get(f"{_ODS}number-rows-repeated", 1))
            row.clear()
    return merges


def read_workbook(data: bytes, header: int | None, sheet: str | None, typed: bool) -> Sheet:
    """The table in a workbook. If `typed`, a column of stored numbers is not turned into text."""
    _, page, notes = open_workbook(data, sheet)
    rows = stored_cells(data, page, notes)
    head = list(islice(rows, HEAD_ROWS))
    width = len(head[0])
    names, start, more = locate([list(map(_text, row)) for row in head], width, header)
    rows, columns = chain(head[start:], rows), [_Cells() for _ in range(width)]
    while batch := list(islice(rows, max(_BATCH_CELLS // width, _FEWEST_ROWS))):
        for column, cells in zip(columns, zip(*batch, strict=True), strict=True):
            column.add(cells)
    if not columns[0].count:
        raise InputError("The table has no rows below its header.")
    numbers = np.arange(columns[0].count) + start + 1
    if errors := [error for column in columns for error in column.errors]:
        row, first = min(errors)
        more.append(
            f"Read error cells as gaps: {len(errors):,}, starting with {first!r} in row "
            f"{numbers[row]}."
        )
    stored = {position for position, column in enumerate(columns) if not column.typed_points}
    return Sheet(names, [c.array(typed) for c in columns], numbers, notes + more, stored=stored)


class _Cells:
    """One column so far. `typed_points` says that a cell holds a point as text, not in a number."""

    def __init__(self) -> None:
        self.count, self.typed_points = 0, False
        self.errors: list[tuple[int, str]] = []
        self._batches: list[Floats | pa.Array] = []

    def add(self, cells: Sequence[Any]) -> None:
        kinds = set(map(type, cells))
        if CellError in kinds:
            numbered = enumerate(cells, self.count)
            self.errors += [(row, cell.value) for row, cell in numbered if type(cell) is CellError]
            cells = [None if type(cell) is CellError else cell for cell in cells]
        self.count += len(cells)
        if kinds <= {float, int, NoneType, CellError}:
            values = np.array(cells, dtype=np.float64)
            if not (np.abs(values) >= EXACT_FLOATS).any():
                self._batches.append(values)
                return
        self.typed_points |= any(type(cell) is str and "." in cell for cell in cells)
        self._batches.append(pa.array(map(_text, cells), pa.string()))

    def array(self, typed: bool) -> pa.ChunkedArray:
        """Numbers if `typed` and every cell is one, or else text."""
        batches, self._batches = self._batches, []
        if typed and all(isinstance(batch, np.ndarray) for batch in batches):
            gaps = np.isnan(values := np.concatenate(batches))
            if not gaps.all():
                values[gaps] = 0
                whole = (values == np.floor(values)).all()
                return pa.chunked_array(
                    [pa.array(values.astype("i8" if whole else "f8"), mask=gaps)]
                )
        return pa.chunked_array([pa.concat_arrays(list(map(_as_text, batches)))])


def _as_text(batch: Floats | pa.Array) -> pa.Array:
    if isinstance(batch, np.ndarray):
        return pa.array(map(_text, pa.array(batch, from_pandas=True).to_pylist()), pa.string())
    return batch


def _text(cell: Any) -> str:
    if cell is None or type(cell) is CellError:
        return ""
    # A workbook stores 3 as 3.0. Python's text for any other float reads back exactly.
    return str(cell).removesuffix(".0") if type(cell) is float else str(cell)
