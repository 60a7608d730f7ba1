"""Which raw column each output of a pipeline comes from, and whether it keeps its order.

Only the structure is read here. Values always come from running the real steps.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import compose, feature_selection, impute, pipeline, preprocessing

from redtab.core.errors import NotApplicable
from redtab.models.families import family_of, has_own_code

_ORDERED_STEPS = (
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_ORDERED_FUNCTIONS: tuple[Any, ...] = (
    *(None, np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.arcsinh, np.tanh),
    *(np.exp, np.expm1, np.negative, np.asarray, np.array),
)


class Origin(NamedTuple):
    """The raw `column` behind an output.

    `ordered`: the output only rises or only falls with the column's amounts. `certain` is false
    behind a user's own function, which is only assumed to treat each column on its own.
    """

    column: int
    ordered: bool = True
    certain: bool = True


def trace(step: Any, sources: Sequence[Origin]) -> list[Origin]:
    """The sources of the outputs of a fitted `step`, given those of its inputs."""
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return list(sources)
    if isinstance(step, str):
        return []

    plain = not has_own_code(step, "transform")

    def is_a(*kinds: Any) -> bool:
        return plain and isinstance(step, kinds)

    def unordered(widths: Any) -> list[Origin]:
        repeated = zip(sources, widths, strict=True)
        return [source._replace(ordered=False) for source, n in repeated for _ in range(n)]

    if (declared := family_of(step).lineage()) is not None:
        own = [(sources[position], kept) for position, kept in declared]
        return [source._replace(ordered=kept and source.ordered) for source, kept in own]
    if is_a(pipeline.Pipeline):
        for _, part in step.steps:
            sources = trace(part, sources)
        return list(sources)
    if is_a(pipeline.FeatureUnion):
        return [source for _, part in step.transformer_list for source in trace(part, sources)]
    if is_a(compose.ColumnTransformer):
        return _trace_columns(step, sources)
    if is_a(*_ORDERED_STEPS):
        return list(sources)
    if is_a(preprocessing.FunctionTransformer):
        known = any(step.func is function for function in _ORDERED_FUNCTIONS)
        if known and not step.kw_args:
            return list(sources)
        return [source._replace(certain=False) for source in sources]
    if is_a(impute.SimpleImputer):
        return _trace_imputer(step, sources)
    if is_a(preprocessing.OneHotEncoder):
        return unordered(step._n_features_outs)
    if is_a(preprocessing.OrdinalEncoder, preprocessing.TargetEncoder):
        return unordered([1] * len(sources))
    if is_a(preprocessing.KBinsDiscretizer):
        return list(sources) if step.encode == "ordinal" else unordered(step.n_bins_)
    if is_a(feature_selection.SelectorMixin):
        return [sources[kept] for kept in step.get_support(indices=True)]
    raise NotApplicable(f"The step {type(step).__name__} may mix columns.")


def _trace_columns(step: Any, sources: Sequence[Origin]) -> list[Origin]:
    traced: list[Origin] = []
    for name, part, _ in step.transformers_:
        outputs = step.output_indices_[name]
        if width := outputs.stop - outputs.start:
            inputs = [sources[used] for used in step._transformer_to_input_indices[name]]
            found = trace(part, inputs)
            if len(found) != width:
                raise NotApplicable(f"The step {name!r} changes the number of columns.")
            traced += found
    return traced


def _trace_imputer(step: Any, sources: Sequence[Origin]) -> list[Origin]:
    if not pd.isna(step.missing_values):
        sources = [source._replace(ordered=False) for source in sources]
    filled = zip(sources, step.statistics_, strict=True)
    kept = [source for source, value in filled if step.keep_empty_features or not pd.isna(value)]
    flagged = step.indicator_.features_ if step.add_indicator else []
    return kept + [sources[position] for position in flagged]
