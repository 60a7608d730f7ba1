"""Values as a reader sees them."""

import html
import re

from redtab.core.exhibits import Cell, Table
from redtab.core.trigger import cell_text

# XML, and so SVG and Excel, cannot hold these characters at all.
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def xml_safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def framed(page: str) -> str:
    """A page for a notebook, in a frame that keeps its styles to itself and runs no script."""
    page = html.escape(page)
    return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:760px;border:0"></iframe>'


def number(value: float) -> str:
    """Three decimals, or more for a small value, so that it never reads as zero."""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def text_rows(table: Table) -> list[list[str]]:
    """A table's cells as text. A column of whole numbers is shown without decimals."""
    named = zip(table.columns, zip(*table.rows, strict=True), strict=bool(table.rows))
    columns = [map(cell_text, c) if n in table.verbatim else _text_column(c) for n, c in named]
    return [list(row) for row in zip(*columns, strict=True)]


def _text_column(cells: tuple[Cell, ...]) -> list[str]:
    whole = all(cell.is_integer() for cell in cells if isinstance(cell, float))

    def show(cell: Cell) -> str:
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        if isinstance(cell, float):
            return f"{cell:.0f}" if whole else number(cell)
        return "" if cell is None else str(cell)

    return [show(cell) for cell in cells]
