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
        categorical = any(isinstance(x, str) or getattr(x, "levels", ()) for x in inputs)
        if categorical or function not in _RULES:
            raise TypeError(function)
        return _RULES[function](*(x if isinstance(x, Interval) else Interval(x, x) for x in inputs))


def _level_as_position(first: Any, second: Any) -> tuple[Any, Any]:
    for column, level in ((first, second), (second, first)):
        if getattr(column, "levels", ()) and not isinstance(level, Interval):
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


def _power(a: Interval, b: Interval) -> Interval:
    if b.low.ndim == 0 and b.low % 2 == 0:
        a = abs(a)
    return _corners(np.power, a, b, ~(a.low >= 0))


def _truth(a: Interval) -> Any:
    return Interval((a.low > 0) | (a.high < 0), ~((a.low == 0) & (a.high == 0)))


_RULES: dict[Any, Callable[..., Interval]] = {
    **{f: _rising(f) for f in (np.add, np.minimum, np.maximum, np.positive)},
    **{f: _rising(f) for f in (np.exp, np.log, np.log1p, np.sqrt)},
    np.negative: lambda a: Interval(-a.high, -a.low),
    np.subtract: lambda a, b: _corners(np.subtract, a, b),
    np.multiply: lambda a, b: _corners(np.multiply, a, b),
    np.divide: lambda a, b: _corners(np.divide, a, b, (b.low <= 0) & (b.high >= 0)),
    np.power: _power,
    np.absolute: lambda a: Interval(np.maximum(a.low, -a.high).clip(0), np.maximum(-a.low, a.high)),
    np.less: lambda a, b: Interval(a.high < b.low, ~(a.low >= b.high)),
    np.less_equal: lambda a, b: Interval(a.high <= b.low, ~(a.low > b.high)),
    np.greater: lambda a, b: b < a,
    np.greater_equal: lambda a, b: b <= a,
    np.equal: lambda a, b: np.minimum(a <= b, b <= a),
    np.not_equal: lambda a, b: np.maximum(a < b, b < a),
    np.logical_not: lambda a: a == 0,
    np.logical_and: lambda a, b: np.minimum(_truth(a), _truth(b)),
    np.logical_or: lambda a, b: np.maximum(_truth(a), _truth(b)),
}
