"""What a valid record is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from redtab.core.arguments import require_fields, require_rows
from redtab.core.arrays import Floats, Mask, same, with_cells
from redtab.core.column import Column
from redtab.core.errors import InputError, require_known, unknown
from redtab.core.expressions import Expression

Violations = dict[str, Mask]


@dataclass(frozen=True)
class Schema:
    """Columns, rules between them, derived columns and one-hot groups.

    A rule is not held against a row that has a gap or a special code in one of its columns.
    Derived columns are computed in order, so one may use an earlier one.

    Attacks that compute in NumPy use the *encoded* form of a table: a float64 matrix in schema
    order, with levels by position and gaps as NaN.
    """

    columns: tuple[Column, ...]
    rules: tuple[Expression, ...] = ()
    derived: Mapping[str, Expression] = field(default_factory=dict)
    one_hot: tuple[tuple[str, ...], ...] = ()

    def __post_init__(self) -> None:
        require_fields(self)
        require_known("column", self.derived, self.names)
        for names in [*self.one_hot, *(e.columns for e in (*self.rules, *self.derived.values()))]:
            require_known("column", names, self.names)
        pending = set(self.derived)
        for name, formula in self.derived.items():
            if early := sorted(pending.intersection(formula.columns)):
                raise InputError(f"Derived column {name!r} uses {early[0]!r} before it is derived.")
            if not self[name].numeric:
                raise InputError(f"Derived column {name!r} must be a number.")
            pending.remove(name)

    @classmethod
    def infer(cls, frame: pd.DataFrame) -> Self:
        """The narrowest schema that holds every row of `frame`."""
        return cls(tuple(Column.infer(frame[name]) for name in frame.columns))

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    @property
    def names(self) -> list[str]:
        return list(self.positions)

    @property
    def joint(self) -> bool:
        """Whether anything ties one column to another."""
        return bool(self.rules or self.derived or self.one_hot)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __getitem__(self, name: str) -> Column:
        if name not in self.positions:
            raise unknown("column", name, self.positions)
        return self.columns[self.positions[name]]

    def select(self, names: Iterable[str]) -> "Schema":
        """The schema of some columns, with the constraints that involve no others."""
        columns = tuple(self[name] for name in names)
        kept = {column.name for column in columns}
        return Schema(
            columns,
            tuple(rule for rule in self.rules if kept.issuperset(rule.columns)),
            {n: f for n, f in self.derived.items() if kept.issuperset((n, *f.columns))},
            tuple(group for group in self.one_hot if kept.issuperset(group)),
        )

    def encode(self, frame: pd.DataFrame) -> Floats:
        """The encoded form of `frame`."""
        self.require_columns(frame)
        matrix = np.empty((len(frame), len(self.columns)))
        for name, cells in frame.items():
            if (position := self.positions.get(name)) is not None:  # type: ignore[call-overload]
                matrix[:, position] = self.columns[position].encode(cells)
        return matrix

    def decode(self, matrix: Floats, like: pd.DataFrame) -> pd.DataFrame:
        """New records from their encoded form, with the dtypes of `like`."""
        cells, dtypes = dict[str, Any](), dict(zip(like, like.dtypes, strict=True))
        for column, values in zip(self.columns, matrix.T, strict=True):
            dtype = dtypes[column.name]
            if column.numeric and isinstance(dtype, np.dtype) and dtype.kind in "iuf":
                with np.errstate(invalid="ignore"):
                    cast = values.astype(dtype)
                lossless = dtype.kind == "f" or np.array_equal(cast, values)
                cells[column.name] = cast if lossless else values.copy()
            else:
                # Converting each distinct value once is far cheaper than converting every cell.
                codes, seen = pd.factorize(values, use_na_sentinel=False)
                template = like[column.name].iloc[np.zeros(len(seen), dtype=int)]
                distinct = with_cells(template, np.ones(len(seen), bool), column.decode(seen))
                cells[column.name] = distinct.iloc[codes].reset_index(drop=True)
        return pd.DataFrame(cells, copy=False)

    def edit(self, rows: pd.DataFrame, matrix: Floats) -> pd.DataFrame:
        """`rows` with the cells that differ in `matrix` rewritten. The rest stay bit for bit."""
        original, edited = self.encode(rows), rows.copy()
        changed = ~same(matrix, original)
        for position in np.flatnonzero(changed.any(axis=0)):
            column, where = self.columns[position], changed[:, position]
            values = column.decode(matrix[where, position])
            edited[column.name] = with_cells(rows[column.name], where, values).array
        return edited

    def derive(self, matrix: Floats, original: Floats | None = None) -> Floats:
        """Encoded rows with derived columns recomputed.

        Given the `original` rows, a derived cell is left alone unless one of its inputs changed.
        It becomes a gap with its input, if it may be one.
        """
        matrix = matrix.copy() if self.derived else matrix
        for name, formula in self.derived.items():
            value, stale = self._evaluate(formula, matrix)
            if original is not None:
                inputs = [self.positions[used] for used in formula.columns]
                new, old = matrix[:, inputs], original[:, inputs]
                stale &= (new != old).any(axis=1)
                if self[name].gaps:
                    blanked = (np.isnan(new) & ~np.isnan(old)).any(axis=1)
                    matrix[blanked, self.positions[name]] = np.nan
            matrix[stale, self.positions[name]] = self[name].round(value[stale].astype(np.float64))
        return matrix

    def joint_violations(self, matrix: Floats, original: Floats | None = None) -> Violations:
        """For each rule, derived column and one-hot group, the encoded rows that break it.

        Given the `original` rows, a fault that was already there is not held against an edit,
        though a derived column or a group has to come out right once it is touched.
        """
        found: Violations = {}
        for reason, breaks, touchable in self.constraints:
            broken = found[reason] = breaks(matrix)
            if original is not None and len(rows := np.flatnonzero(broken)):
                cells = rows[:, None], [self.positions[name] for name in touchable]
                touched = ~same(matrix[cells], original[cells]).all(axis=1)
                broken[rows] = touched | ~breaks(original[rows])
        return found

    @property
    def constraints(self) -> list[tuple[str, Callable[[Floats], Mask], tuple[str, ...]]]:
        """Each joint constraint's fault, its test, and the columns whose edit must mend it."""
        found: list[Any] = []
        for rule in self.rules:
            found.append((f"breaks the rule {rule}", partial(self._breaks_rule, rule), ()))
        for name, formula in self.derived.items():
            test = partial(self._breaks_formula, name)
            found.append((f"{name} is not {formula}", test, (name, *formula.columns)))
        for group in self.one_hot:
            fault = f"needs exactly one of {', '.join(map(str, group))}"
            found.append((fault, partial(self._breaks_group, group), group))
        return found

    def _breaks_rule(self, rule: Expression, matrix: Floats) -> Mask:
        holds, checkable = self._evaluate(rule, matrix)
        if holds.dtype != bool:
            raise InputError(f"The rule {rule.text!r} must be a comparison, such as a <= b.")
        return np.asarray(checkable & ~holds)

    def _breaks_formula(self, name: str, matrix: Floats) -> Mask:
        value, checkable = self._evaluate(self.derived[name], matrix)
        if value.dtype == object and any(isinstance(cell, str) for cell in value):
            raise InputError(f"The formula of {name!r} must give a number, not text.")
        stored, decimals = matrix[:, self.positions[name]], self[name].decimals
        rounding = 0.0 if decimals is None else 0.5 * 10.0**-decimals
        agrees = np.isclose(stored, value.astype(np.float64), rtol=1e-6, atol=rounding)
        return np.asarray(checkable & self[name].is_amount(stored) & ~agrees)

    def _breaks_group(self, group: tuple[str, ...], matrix: Floats) -> Mask:
        flags = np.column_stack([self._cells(name, matrix) for name in group]).astype(float)
        exactly_one = ((flags == 1).sum(axis=1) == 1) & (flags.sum(axis=1) == 1)
        return np.asarray(~exactly_one & ~np.isnan(flags).all(axis=1))

    def violations(self, frame: pd.DataFrame) -> Violations:
        """For each reason why a record can be invalid, the rows to which it applies."""
        self.require_columns(frame)
        found: Violations = {}
        for column in self.columns:
            found |= column.violations(frame[column.name])
        if self.joint:
            found |= self.joint_violations(self.encode(frame))
        return found

    def valid(self, frame: pd.DataFrame) -> Mask:
        """Which rows are valid records."""
        return ~any_violation(self.violations(frame), len(frame))

    def explain(self, frame: pd.DataFrame) -> pd.Series:
        """Why each row is invalid; empty text for a valid one."""
        return pd.Series(spell_out(self.violations(frame), len(frame)), index=frame.index)

    def require_columns(self, frame: pd.DataFrame) -> None:
        """Refuse anything but a frame that has every one of these columns."""
        require_rows(frame)
        require_known("column", self.positions, frame.columns.tolist())

    def _cells(self, name: str, matrix: Floats) -> Any:
        return self[name].decode(matrix[:, self.positions[name]])

    def _evaluate(self, expression: Expression, matrix: Floats) -> tuple[Any, Mask]:
        """An expression's value on encoded rows, and the rows on which it means something."""
        checkable = np.ones(len(matrix), dtype=bool)
        for name in expression.columns:
            checkable &= self[name].is_amount(matrix[:, self.positions[name]])
        values = {name: self._cells(name, matrix) for name in expression.columns}
        return np.broadcast_to(expression(values), len(matrix)), checkable


def any_violation(violations: Violations, rows: int) -> Mask:
    """The rows to which at least one reason applies."""
    return reduce(np.logical_or, violations.values(), np.zeros(rows, dtype=bool))


def spell_out(violations: Violations, rows: int) -> list[str]:
    """Each row's reasons, joined into one text."""
    reasons = [""] * rows
    for reason, mask in violations.items():
        for row in np.flatnonzero(mask):
            reasons[row] += f"; {reason}" if reasons[row] else reason
    return reasons
