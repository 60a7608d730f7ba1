"""The values that a numeric column can really hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from redtab.core.arrays import Floats, nominal, rounded, storage
from redtab.core.column import Column


@dataclass(frozen=True)
class Grid:
    """Numbers with so many `decimals`, or else every float that `dtype` holds."""

    decimals: int | None
    dtype: Any

    @classmethod
    def of(cls, column: Column, dtype: Any) -> "Grid":
        whole = not column.numeric or dtype.kind in "iu"
        floats = np.float32 if storage(dtype) == np.float32 else np.float64
        return cls(0 if whole else column.decimals, floats)

    def nearest(self, values: Any) -> Floats:
        if self.decimals is not None:
            return rounded(values, self.decimals)
        return self.stored(values)

    def stored(self, values: Any) -> Floats:
        """What is read back after these values are written into a table."""
        with np.errstate(over="ignore"):
            held = np.asarray(np.asarray(values, self.dtype), np.float64)
        return nominal(held, self.decimals) if self.decimals and self.dtype is np.float32 else held

    def after(self, values: Any) -> Floats:
        """The next value above each of `values`, which lie on the grid."""
        if self.decimals is None:
            return self.stored(np.nextafter(np.asarray(values, self.dtype), self.dtype(np.inf)))
        stepped = self.nearest(values + 10.0**-self.decimals)
        return np.asarray(np.maximum(stepped, np.nextafter(values, np.inf)))

    def before(self, values: Any) -> Floats:
        return 0.0 - self.after(-values)

    def inside(self, low: Any, high: Any) -> tuple[Floats, Floats]:
        """The lowest and the highest value within `low` to `high`."""
        first, last = self.nearest(low), self.nearest(high)
        return (
            np.where(first < low, self.after(first), first),
            np.where(last > high, self.before(last), last),
        )

    def between(self, low: Floats, high: Floats) -> Floats:
        """A value from `low` to just before `high` that halves the number of values left."""
        middle = low / 2 + high / 2
        if self.decimals is None:
            middle = _mirror(_mirror(low.view(np.int64)) // 2 + _mirror(high.view(np.int64)) // 2)
            middle = middle.view(np.float64)
        return np.maximum(low, np.minimum(self.nearest(middle), self.before(high)))


def _mirror(bits: Any) -> Any:
    """Turns the bits of floats into integers in the same order, and back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
