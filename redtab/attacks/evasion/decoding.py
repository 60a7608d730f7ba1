"""Encoded records as tables again, with the dtypes of the rows that they came from."""

import functools
from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from redtab.core.arrays import EXACT_FLOATS, Floats, Ints, as_floats, same, storage, with_cells
from redtab.core.domain import Domain
from redtab.core.schema import Schema


class Decoder:
    """Decodes variations on `rows`, whose encoded form is `original`. Other cells stay exact."""

    def __init__(self, schema: Schema, rows: pd.DataFrame, original: Floats) -> None:
        self._schema, self._rows, self._original = schema, rows, original
        dtypes = dict(zip(rows.columns, rows.dtypes, strict=True))
        self.dtypes = {name: dtypes[name] for name in schema.names}
        # Plain numbers of one dtype form one block: a table costs pandas time for each block.
        self._blocks: dict[Any, list[int]] = defaultdict(list)
        self._apart: dict[int, pd.Series] = {}
        largest = np.abs(original).max(axis=0, initial=0.0)
        for position, (column, dtype) in enumerate(zip(schema, self.dtypes.values(), strict=True)):
            # A formula may leave a missing value, which an integer cannot hold.
            whole = largest[position] < EXACT_FLOATS and column.name not in schema.derived
            plain = isinstance(dtype, np.dtype) and dtype.kind in ("iuf" if whole else "f")
            if column.numeric and plain:
                self._blocks[dtype].append(position)
            else:
                self._apart[position] = rows[column.name]
        self._order = np.argsort(np.concatenate([*self._blocks.values(), [*self._apart]]))
        self._names = pd.Index(schema.names)

    def features(self, rows: Ints, records: Floats) -> pd.DataFrame:
        """The table that a model takes for `records`, each a variation on one of `rows`."""
        parts: list[Any] = [
            pd.DataFrame(records[:, positions].astype(dtype, copy=False), copy=False)
            for dtype, positions in self._blocks.items()
        ]
        for position, cells in self._apart.items():
            column, new = self._schema.columns[position], records[:, position]
            changed = ~same(new, self._original[rows, position])
            if (palette := self._palettes.get(position)) is not None and (new[changed] >= 0).all():
                picks = np.where(changed, len(self._rows) + new, rows).astype(np.int64)
                parts.append(pd.Series(palette.take(picks), dtype=palette.dtype, copy=False))
                continue
            cells = cells.take(rows).reset_index(drop=True)
            if changed.any():
                cells = with_cells(cells, changed, column.decode(new[changed]))
            parts.append(cells)
        table: pd.DataFrame = parts[0]
        if len(parts) > 1 or self._apart:
            table = pd.concat(parts, axis=1, ignore_index=True).take(self._order, axis=1)
        table.columns = self._names
        return table

    @cached_property
    def _palettes(self) -> dict[int, Any]:
        """For each categorical column whose dtype holds its levels: its cells, then the levels."""
        palettes, count = {}, len(self._rows)
        for position, cells in self._apart.items():
            if count and (levels := self._schema.columns[position].levels):
                places = np.arange(count + len(levels))
                cells = cells.take(places.clip(max=count - 1))
                palette = with_cells(cells, places >= count, np.fromiter(levels, object))
                if palette.dtype == cells.dtype:
                    palettes[position] = palette.values
        return palettes

    def edited(self, records: Floats) -> pd.DataFrame:
        """All the rows, with their index and every column, and their features as in `records`."""
        parts = self.features(np.arange(len(records)), records), self._rows.reset_index(drop=True)
        positions, columns = self._schema.positions, self._rows.columns.tolist()
        order = [positions.get(name, len(positions) + at) for at, name in enumerate(columns)]
        table = pd.concat(parts, axis=1, ignore_index=True).take(order, axis=1)
        table.index, table.columns = self._rows.index, self._rows.columns
        return table


def with_room(domain: Domain, rows: pd.DataFrame) -> pd.DataFrame:
    """`rows`, with a wider dtype wherever theirs cannot hold what the threat may write."""
    changes, wider = domain.threat.changes, {}
    for name, dtype in zip(rows.columns, rows.dtypes, strict=True):
        if name not in changes and name not in domain.schema.derived:
            continue
        column, kind = domain.schema[name], dtype.kind
        # NumPy's integers and flags have no missing value, unlike those of pandas and Arrow.
        no_gap = kind in "iub" and isinstance(dtype, np.dtype | pd.SparseDtype) and column.gaps
        real = column.kind == "real" or any(c % 1 or abs(c) > EXACT_FLOATS for c in column.special)
        if not column.numeric:
            if no_gap or (kind in "iuf" and any(isinstance(v, str) for v in column.levels)):
                wider[name] = rows[name].astype(object)
        elif kind == "b" or (kind in "iu" and (no_gap or real)):
            wider[name] = pd.Series(as_floats(rows[name]), rows.index)
        elif kind in "iu" and storage(dtype).itemsize < 8:
            low, high = integer_limits(dtype)
            ends = changes[name].ends if name in changes else [column.low, column.high]
            if not all(low <= end <= high for end in (*ends, *column.special)):
                wider[name] = rows[name].astype("Int64" if rows[name].hasnans else np.int64)
    rows = rows.copy() if wider else rows
    for name, cells in wider.items():
        rows[name] = cells.array
    return rows


@functools.cache
def integer_limits(dtype: Any) -> tuple[float, float]:
    """The range of an integer dtype, in floats that it holds. Any other has no ends."""
    if not pd.api.types.is_integer_dtype(dtype):
        return -np.inf, np.inf
    limits = np.iinfo(storage(dtype))
    # As a float, the largest int64 would round up to a number that does not fit.
    return float(limits.min), float(np.floor(np.nextafter(float(limits.max + 1), 0)))
