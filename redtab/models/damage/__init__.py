"""Refusing a damaged model before compiled code reads it.

XGBoost, LightGBM and scikit-learn trust the counts and indices in a saved model. A wrong one makes
them read or write outside an array, which may end the process at once, later, or only on some
rows, so no trial run can clear a file. These checks apply two rules instead: a count equals the
length of what it counts, and an index lies inside what it points into. In each, `what` names
the part for the message.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from redtab.solver.ensemble import damaged


def agree(what: str, *values: Any) -> None:
    if any(value != values[0] for value in values[1:]):
        raise damaged(f"its {what} do not add up")


def require(what: str, holds: Any) -> None:
    agree(what, True, bool(holds))


def inside(what: str, indices: ArrayLike, size: ArrayLike) -> None:
    indices = np.asarray(indices)
    if not ((indices >= 0) & (indices < np.asarray(size))).all():
        raise damaged(f"it refers to a {what} that it does not have")


def spans(what: str, offsets: ArrayLike, total: int) -> None:
    """`offsets` must cut `total` items into consecutive runs."""
    offsets = np.asarray(offsets, dtype=np.int64)
    require(what, offsets[0] == 0 and offsets[-1] == total and (np.diff(offsets) >= 0).all())
