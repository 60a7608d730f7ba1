"""The evidence as an Excel workbook, in which text is never a formula."""

import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font

from redtab.core.estimates import Estimate
from redtab.core.exhibits import Table
from redtab.core.finding import Finding
from redtab.report.text import xml_safe

# Excel keeps 15 digits of a number, so a longer one goes in as text.
_LARGEST_EXACT = 10**15
_HEADER = (
    *("check", "status", "severity", "summary", "measure", "estimate", "low", "high"),
    *("control", "control estimate", "low", "high", "effect", "low", "high", "advice"),
)


def workbook(facts: Iterable[tuple[str, Any]], findings: Sequence[Finding]) -> bytes:
    """A sheet of findings, one of `facts` about the audit, and one of evidence per check."""
    book = Workbook()
    summary = book.active
    summary.title, summary.freeze_panes = "Findings", "B2"
    _append(summary, _HEADER, bold=True)
    for one in findings:
        grade = (one.check, one.status, one.severity, one.summary, one.measure)
        numbers = (*_ends(one.estimate), one.control_name, *_ends(one.control), *_ends(one.effect))
        _append(summary, (*grade, *numbers, one.advice))
    about = book.create_sheet("About")
    for fact in facts:
        _append(about, fact)
    for finding in (finding for finding in findings if finding.evidence):
        # Excel forbids some characters. openpyxl numbers a repeated name, so room is left for that.
        sheet = book.create_sheet(re.sub(r"[\\/?*:\[\]'\s]", "_", xml_safe(finding.check))[:28])
        for table in finding.evidence:
            for place, row in enumerate([[table.title], *_spread_out(table), [None]]):
                _append(sheet, row, bold=place < 2)
    for sheet in book:
        for column in sheet.columns:
            longest = max(len(cell.value) if cell.data_type == "s" else 0 for cell in column)
            sheet.column_dimensions[column[0].column_letter].width = min(max(longest + 2, 12), 70)
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def _spread_out(table: Table) -> list[Sequence[Any]]:
    """A table's header and rows, with each number of an estimate in a column of its own."""
    columns: list[list[Any]] = []
    for place, name in enumerate(table.columns):
        cells = [row[place] for row in table.rows]
        columns.append([name, *(getattr(cell, "value", cell) for cell in cells)])
        for part in ("low", "high", "count", "total"):
            numbers = [getattr(c, part) if isinstance(c, Estimate) else None for c in cells]
            if set(numbers) - {None}:
                columns.append([f"{name}: {part}", *numbers])
    return list(zip(*columns, strict=True))


def _ends(estimate: Estimate | None) -> tuple[float | None, ...]:
    return (None, None, None) if estimate is None else (estimate.value, estimate.low, estimate.high)


def _append(sheet: Any, values: Sequence[Any], *, bold: bool = False) -> None:
    cells = []
    for value in values:
        text = isinstance(value, str) or (isinstance(value, int) and abs(value) >= _LARGEST_EXACT)
        cells.append(cell := WriteOnlyCell(sheet, xml_safe(str(value)) if text else value))
        if text:
            # The prefix keeps the cell as text even after someone edits it.
            cell.data_type, cell.quotePrefix = "s", True
        cell.font, cell.alignment = Font(bold=bold), Alignment(wrap_text=True, vertical="top")
    sheet.append(cells)
