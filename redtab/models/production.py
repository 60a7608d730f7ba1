"""Holding a model to the scores that it gave in production."""

import numpy as np
import pandas as pd

from redtab.core.arrays import as_floats
from redtab.core.column import Column
from redtab.core.domain import Domain
from redtab.core.errors import InputError, ModelError
from redtab.models.scoring import Scorer

# Single precision and another order of summing may move a score by this much.
_ARITHMETIC = 1e-5
_FEWEST_DECIMALS = 2


def require_reproduced(model: Scorer, domain: Domain, column: str) -> str:
    """Refuse a model that does not give the scores in `column`. Returns a note on the match."""
    parts = [rows for rows in (domain.train, domain.test) if column in rows]
    parts = [rows[rows[column].notna()] for rows in parts]
    recorded = np.concatenate([as_floats(rows[column]) for rows in parts])
    if not len(recorded) or recorded.min() < 0 or recorded.max() > 1:
        raise InputError(f"Column {column!r} must hold production scores from 0 to 1.")
    decimals = Column.infer(pd.Series(recorded)).decimals
    rounding = 0.0 if decimals is None else 0.5 * 10.0 ** -max(decimals, _FEWEST_DECIMALS)
    errors = np.abs(np.concatenate([model(rows) for rows in parts]) - recorded)
    if wrong := int((errors > rounding + _ARITHMETIC).sum()):
        row = np.concatenate([rows.index for rows in parts])[errors.argmax()]
        raise ModelError(
            f"The model does not reproduce the scores in {column!r}: {wrong:,} of {len(errors):,} "
            f"differ, by up to {errors.max():.3g} in row {row}. A file cannot record a base "
            "margin, a sparse matrix or steps before the model. Wrap it in a function that scores "
            "as production does."
        )
    return f"The model reproduces all {len(errors):,} production scores in {column!r}."
