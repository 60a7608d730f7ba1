"""How large a change in each numeric column costs 1."""

import math
from collections.abc import Mapping
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from redtab.core.column import Column
from redtab.core.domain import Domain
from redtab.core.errors import InputError

Scale = Literal["spread", "range"] | Mapping[str, float]

_ROWS_FOR_A_SPREAD = 100_000

_scales: WeakKeyDictionary[Domain, dict[tuple[str, bool], float]] = WeakKeyDictionary()


def scale_of(domain: Domain, column: Column, scale: Scale) -> float:
    if isinstance(scale, Mapping) and column.name in scale:
        if not 0 < scale[column.name] < math.inf:
            raise InputError(f"The scale of {column.name!r} must be a number above 0.")
        return scale[column.name]
    known, key = _scales.setdefault(domain, {}), (column.name, scale == "range")
    if key not in known:
        known[key] = _measure(domain, column, whole_range=key[1])
    return known[key]


def _measure(domain: Domain, column: Column, whole_range: bool) -> float:
    values = column.amounts(domain.reference[column.name])
    unit = float(np.ptp(values)) if len(values) else 0.0
    if unit and not whole_range:
        sample = values[:: 1 + len(values) // _ROWS_FOR_A_SPREAD]
        deviations = np.abs(sample - np.median(sample))
        if deviations.any():
            # A column that is mostly one value takes its spread from the other values.
            return float(np.median(deviations) or np.median(deviations[deviations > 0]))
    change: Any = domain.threat.changes[column.name]
    return unit or (change.high - change.low if 0 < change.high - change.low < math.inf else 1.0)
