"""Which columns a model reads, and which levels it knows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from redtab.core.errors import ModelError, unknown
from redtab.models.wrappers import unwrap


def first_reader(model: Any) -> Any:
    """The part of a model that meets the raw columns, inside any search, calibrator or pipeline."""
    _, steps, learner = unwrap(model)
    if steps:
        return first_reader(steps[0])
    if hasattr(learner, "calibrated_classifiers_"):
        return first_reader(learner.calibrated_classifiers_[0].estimator)
    return learner


def last_step(model: Any) -> Any:
    """The learner at the end of any pipelines."""
    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def missing_column(name: Any, columns: Iterable[Any]) -> ModelError:
    return ModelError(
        f"The model reads a column that the data lacks. {unknown('column', name, columns)}"
    )


def dropped_names(reader: Any) -> set[Any]:
    """The columns that a column transformer was shown in training but does not use."""
    if not isinstance(reader, ColumnTransformer) or not hasattr(reader, "feature_names_in_"):
        return set()
    used = {name for _, names in _branches(reader) for name in names}
    return set(reader.feature_names_in_) - used


def encoder_levels(reader: Any) -> dict[Any, list[Any]]:
    """The levels that a scikit-learn encoder learnt for each raw column."""
    if not hasattr(reader, "feature_names_in_"):
        return {}
    branches = [(reader, list(reader.feature_names_in_))]
    levels: dict[Any, list[Any]] = {}
    for branch, names in _branches(reader) if isinstance(reader, ColumnTransformer) else branches:
        for step in [s for _, s in branch.steps] if isinstance(branch, Pipeline) else [branch]:
            if len(learnt := getattr(step, "categories_", ())) == len(names):
                levels |= {n: list(found) for n, found in zip(names, learnt, strict=True)}
            # Past any step but an imputer, the levels may no longer be the raw ones.
            if type(step).__name__ != "SimpleImputer":
                break
    return levels


def _branches(transformer: Any) -> list[tuple[Any, list[Any]]]:
    names = pd.Series(transformer.feature_names_in_, index=transformer.feature_names_in_)
    branches = []
    for _, step, selection in transformer.transformers_:
        if isinstance(step, str) and step == "drop":
            continue
        keys = [selection.start, selection.stop] if isinstance(selection, slice) else selection
        by_name = any(isinstance(key, str) for key in np.atleast_1d(np.array(keys, dtype=object)))
        chosen = names.loc[selection] if by_name else names.iloc[np.arange(len(names))[selection]]
        branches.append((step, np.atleast_1d(chosen).tolist()))
    return branches
