"""One entry point for every format."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from redtab.core.arguments import checked
from redtab.core.errors import InputError, one_line, require_known
from redtab.domains.reading import zeek
from redtab.domains.reading.cells import parse_columns
from redtab.domains.reading.columns import align_header, name_columns
from redtab.domains.reading.delimited import as_utf8, read_delimited
from redtab.domains.reading.packing import unpack
from redtab.domains.reading.parquet import is_parquet, read_parquet
from redtab.domains.reading.sheet import check_size
from redtab.domains.reading.workbook import is_workbook, read_workbook

_DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException)


@checked
def read_table(
    path: str | os.PathLike[str],
    names: Sequence[str] | None = None,
    *,
    header: int | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    gaps: Sequence[str] | None = None,
    text: Collection[str] = (),
) -> pd.DataFrame:
    """Read delimited text, a Zeek log, a workbook or Parquet, also zipped.

    The index holds each row's number in the file, as a spreadsheet shows it. `attrs["notes"]`
    lists everything that was left out, retyped or assumed. `attrs["types"]` holds a log's types.

    `names` names the columns, in place of any header. `header` is the number of the row that holds
    the names, or 0 for none. `sheet` picks a sheet of a workbook or a file in a zip. `gaps` are the
    marks that mean "no value", in place of the usual ones. Columns in `text` stay as written.
    """
    path = Path(path)
    require_known("decimal mark", [decimal or "."], ".,")
    if separator is not None and (len(separator.encode()) != 1 or separator in '\r\n"\0'):
        raise InputError(f"The separator must be one plain character, not {separator!r}.")
    try:
        if not path.exists() or path.is_dir():
            raise InputError("This is a folder." if path.is_dir() else "There is no such file.")
        check_size(size=path.stat().st_size)
        data, sheet = unpack(path.read_bytes(), sheet)
        if is_parquet(data):
            return read_parquet(data, names)
        typed = not (text or gaps)
        notes: list[str] = []
        if is_workbook(data):
            cells = read_workbook(data, header, sheet, typed)
        else:
            data, notes = as_utf8(data, encoding)
            log = zeek.is_zeek(data)
            cells = zeek.read_zeek(data) if log else read_delimited(data, header, separator, typed)
        del data
        align_header(cells, names)
        cells.drop_non_records()
        names = name_columns(cells, names)
        types = dict(zip(names, cells.types, strict=False))
        text = {*text, *(name for name in types if types[name] not in zeek.NUMBERS)}
        frame = parse_columns(cells, names, text, gaps, decimal)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except MemoryError:
        raise InputError(
            f"{path.name}: The table is past the limit of this machine's memory. Use a part of it."
        ) from None
    except _DAMAGE as error:
        raise InputError(f"{path.name}: The file cannot be read. {one_line(error)}") from None
    # A set or vector keeps its escapes, which tell its separator from the same mark in a member.
    for name in (name for name in types if types[name] == "string"):
        frame[name] = zeek.unescaped(frame[name])
    frame.index = pd.Index(cells.rows)
    frame.attrs = {"notes": [*notes, *cells.notes]} | ({"types": types} if types else {})
    return frame
