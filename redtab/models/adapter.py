"""Turning raw rows into what one model takes: its columns, order, names, dtypes and levels."""

from typing import Any

import numpy as np
import pandas as pd

from redtab.core.arrays import Floats, as_float_matrix, as_floats, differs, take_columns
from redtab.core.domain import Domain
from redtab.core.errors import ModelError, unknown
from redtab.core.spelling import Levels, match_names
from redtab.models.encoding import Encoder
from redtab.models.families import family_of
from redtab.models.inputs import LearntLevels, dropped_names, readers


class SetAsideError(ModelError):
    """The model reads `columns` that are in the table but are not features of the domain."""

    def __init__(self, columns: list[Any]) -> None:
        self.columns = columns
        super().__init__(
            f"The model reads {', '.join(map(repr, columns))}, which the domain sets aside. "
            "Use the domain that rt.models.vet(model, domain) returns."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return SetAsideError, (self.columns,)


class InputAdapter:
    """What is settled once about a model's input, so that each call does little.

    `columns` are the data's columns that the model reads. `levels` holds, for those that a learner
    takes as categories, its levels in the order of their codes.
    """

    def __init__(self, model: Any, data: Domain | pd.DataFrame) -> None:
        rows = data.reference if isinstance(data, Domain) else data
        features = data.features if isinstance(data, Domain) else list(data.columns)
        self.notes: list[str] = []
        self._unused: dict[Any, Any] = {}
        parts = readers(model)
        families = list(map(family_of, parts))
        self._takes_codes = all(family.takes_codes for family in families)
        self._verbatim = all(isinstance(part, Encoder) for part in parts)
        names, width, _ = max((family.columns() for family in families), key=lambda c: c.exact)
        self._names = names
        self._as_array = names is None and width is not None
        if self._names is not None:
            self._own_names = self._match(parts, self._names, rows, data, features)
        else:
            self._own_names = {name: name for name in features}
            if width is not None:
                self._check_width(width, features, data)
        self.columns = list(self._own_names)
        self._index = pd.Index(self.columns)
        self._renamed = bool(self._unused) or self.columns != list(self._own_names.values())
        # Only a function can be relied on to want the data's dtypes and nothing else.
        self._dtypes = rows.dtypes[self._index].tolist() if width is None else None
        inputs = [self.columns[at] if at >= 0 else None for at in self.layout()]
        learnt = LearntLevels(model, inputs, rows)
        self.levels, self._respelt = (
            {name: Levels(found[name]) for name in self.columns if name in found}
            for found in (learnt.of_learners, learnt.of_encoders)
        )
        self._compare_levels(rows)

    def prepare(self, rows: pd.DataFrame) -> Any:
        """`rows` in the form that the model itself takes. The model may do with it as it likes."""
        # Our own encoder picks its columns itself, and changes nothing in them.
        if self._verbatim and not self._renamed:
            return rows
        chosen = self._select(rows)
        chosen = rows.copy() if chosen is rows else chosen
        if self._dtypes is not None and (dtypes := chosen.dtypes.tolist()) != self._dtypes:
            for name, dtype, wanted in zip(self.columns, dtypes, self._dtypes, strict=True):
                if dtype != wanted:
                    chosen[name] = _cast_if_lossless(chosen[name], wanted)
        for name, levels in self._respelt.items():
            chosen[name] = levels.respell(chosen[name])
        for name, known in self.levels.items():
            codes, order = known.codes(chosen[name]), pd.Index(known.levels)
            chosen[name] = pd.Categorical.from_codes(codes, order)
        if self._takes_codes:
            for name, dtype in zip(self.columns, chosen.dtypes, strict=True):
                if name not in self.levels and not _is_plain_number(dtype):
                    chosen[name] = as_floats(chosen[name])
        if self._as_array and not self.levels:
            numeric = all(dtype.kind in "iufb" for dtype in chosen.dtypes)
            return as_float_matrix(chosen) if numeric else chosen.to_numpy()
        if self._renamed:
            chosen.columns = pd.Index(self._own_names.values())
            chosen = chosen.assign(**self._unused).reindex(columns=self._names)
        return chosen

    def matrix(self, rows: pd.DataFrame) -> Floats:
        """`rows` as floats, with categories as the learner's own codes."""
        chosen = self._select(rows)
        if not self.levels:
            return as_float_matrix(chosen)
        matrix = np.empty(chosen.shape)
        for position, (name, cells) in enumerate(chosen.items()):
            if name in self.levels:
                codes = self.levels[name].codes(cells)
                matrix[:, position] = np.where(codes < 0, np.nan, codes)
            else:
                matrix[:, position] = as_floats(cells)
        return matrix

    def layout(self) -> list[int]:
        """For each column that `prepare` returns, its position in `columns`; -1 for a filler."""
        positions = {name: position for position, name in enumerate(self._own_names.values())}
        return [positions.get(name, -1) for name in self._names or positions]

    def _select(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows if rows.columns.equals(self._index) else take_columns(rows, self.columns)

    def _match(
        self, parts: list[Any], names: list[Any], rows: pd.DataFrame, data: Any, features: list[Any]
    ) -> dict[Any, Any]:
        """The model's name for each column that it reads."""
        matched, usable = match_names(names, rows.columns), set(features)
        outside = [name for name in names if name not in matched or matched[name] not in usable]
        if outside:
            # A column that is shown but never used only has to keep its place.
            self._unused = dict.fromkeys(set(outside).intersection(*map(dropped_names, parts)), 0)
            outside = [name for name in outside if name not in self._unused]
        if absent := [name for name in outside if name not in matched]:
            lacking = unknown("column", absent[0], rows.columns)
            raise ModelError(f"The model reads a column that the data lacks. {lacking}")
        if outside and data.target in [matched[name] for name in outside]:
            raise ModelError(f"The model reads the target, {data.target!r}, as one of its inputs.")
        if outside:
            raise SetAsideError([matched[name] for name in outside])
        own = {matched[name]: name for name in names if name not in self._unused}
        if len(own) < len(features):
            self.notes.append(f"The model reads {len(own)} of the {len(features)} features.")
        return own

    def _check_width(self, width: int, features: list[Any], data: Any) -> None:
        if isinstance(data, Domain) and len(features) < width == data.train.shape[1] - 1:
            taken = {data.target, *features}
            raise SetAsideError([name for name in data.train.columns if name not in taken])
        if width != len(features):
            raise ModelError(
                f"The model has no feature names and takes {width} columns, but the data has "
                f"{len(features)} features. Ignore the others, or wrap the model in a function."
            )
        self.notes.append("The model has no feature names, so it gets the features in order.")

    def _compare_levels(self, rows: pd.DataFrame) -> None:
        for name, levels in (self.levels | self._respelt).items():
            seen = rows[name].dropna().unique().tolist()
            if rows[name].hasnans:
                levels.adapt(seen)
            if levels.respells(seen):
                self.notes.append(f"The levels of {name!r} are matched to the model's spelling.")
            else:
                self._respelt.pop(name, None)
            if strange := [level for level in seen if not levels.knows(level)]:
                self.notes.append(
                    f"The model never saw {len(strange):,} of the {len(seen):,} levels of {name!r}."
                )


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iufb"


def _cast_if_lossless(cells: pd.Series, dtype: Any) -> pd.Series:
    if isinstance(dtype, pd.CategoricalDtype) and not cells.dropna().isin(dtype.categories).all():
        extra = pd.Index(cells.dropna().unique().tolist()).difference(dtype.categories)
        dtype = pd.CategoricalDtype(dtype.categories.append(extra), dtype.ordered)
    try:
        cast: pd.Series = cells.astype(dtype)
    except (TypeError, ValueError):
        return cells
    return cast if dtype.kind == "f" or not differs(cells, cast).any() else cells
