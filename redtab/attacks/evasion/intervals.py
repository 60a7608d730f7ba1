"""Interval arithmetic, so that an expression can be evaluated over whole boxes of records."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class Interval(NDArrayOperatorsMixin):
    """Values from `low` to `high`. NaN ends mean "anything"; a condition runs from 0 to 1.

    With `levels`, the ends are positions in that list. Unsupported operations raise `TypeError`.
    """

    def __init__(self, low: Any, high: Any, levels: tuple[Any, ...] = ()) -> None:
        self.low, self.high = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
        self.levels = levels

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any) -> "Interval":
        if function in (np.equal, np.not_equal):
            inputs = _level_as_position(*inputs)
        if function not in _RULES or any(isinstance(x, str) or _levels(x) for x in inputs):
            raise TypeError(function)
        return _RULES[function](*(x if isinstance(x, Interval) else Interval(x, x) for x in inputs))


def _levels(value: Any) -> Any:
    return getattr(value, "levels", None)


def _level_as_position(first: Any, second: Any) -> tuple[Any, Any]:
    for column, level in ((first, second), (second, first)):
        if _levels(column) and not isinstance(level, Interval):
            position = column.levels.index(level) if level in column.levels else -2
            return Interval(column.low, column.high), position
    return first, second


def _corners(function: Any, a: Interval, b: Interval, unknown: Any = False) -> Interval:
    values = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    low, high = np.minimum.reduce(values), np.maximum.reduce(values)
    unknown = unknown | ~np.isfinite(low) | ~np.isfinite(high)
    return Interval(np.where(unknown, np.nan, low), np.where(unknown, np.nan, high))


def _rising(function: Any) -> Callable[..., Interval]:
    def apply(*parts: Interval) -> Interval:
        low, high = function(*(p.low for p in parts)), function(*(p.high for p in parts))
        return _corners(np.add, Interval(low, high), Interval(0, 0))

    return apply


def _absolute(a: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(a.low, -a.high), 0), np.maximum(-a.low, a.high))


def _power(a: Interval, b: Interval) -> Interval:
    if b.low.ndim == 0 and b.low % 2 == 0:
        a = _absolute(a)
    return _corners(np.power, a, b, ~(a.low >= 0))


def _less(a: Interval, b: Interval) -> Interval:
    return Interval(a.high < b.low, ~(a.low >= b.high))


def _at_most(a: Interval, b: Interval) -> Interval:
    return Interval(a.high <= b.low, ~(a.low > b.high))


def _truth(a: Interval) -> Interval:
    return Interval((a.low > 0) | (a.high < 0), ~((a.low == 0) & (a.high == 0)))


def _not(a: Interval) -> Interval:
    return Interval(1 - _truth(a).high, 1 - _truth(a).low)


def _equal(a: Interval, b: Interval) -> Interval:
    return _rising(np.minimum)(_at_most(a, b), _at_most(b, a))


_RULES: dict[Any, Callable[..., Interval]] = {
    **{f: _rising(f) for f in (np.add, np.minimum, np.maximum, np.positive)},
    **{f: _rising(f) for f in (np.exp, np.log, np.log1p, np.sqrt)},
    np.negative: lambda a: Interval(-a.high, -a.low),
    np.subtract: lambda a, b: _corners(np.subtract, a, b),
    np.multiply: lambda a, b: _corners(np.multiply, a, b),
    np.divide: lambda a, b: _corners(np.divide, a, b, (b.low <= 0) & (b.high >= 0)),
    np.power: _power,
    np.absolute: _absolute,
    np.less: _less,
    np.less_equal: _at_most,
    np.greater: lambda a, b: _less(b, a),
    np.greater_equal: lambda a, b: _at_most(b, a),
    np.equal: _equal,
    np.not_equal: lambda a, b: _not(_equal(a, b)),
    np.logical_not: _not,
    np.logical_and: lambda a, b: _rising(np.minimum)(_truth(a), _truth(b)),
    np.logical_or: lambda a, b: _rising(np.maximum)(_truth(a), _truth(b)),
}
