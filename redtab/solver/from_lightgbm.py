"""Reading LightGBM's text form."""

from typing import Any

import numpy as np

from redtab.core.errors import NotApplicable
from redtab.solver.ensemble import Ensemble, Tree, pack, parsing

# LightGBM reads any number this close to zero as zero.
_ZERO = float(np.float32(1e-35))
CATEGORY, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


def read_lightgbm(model: Any) -> Ensemble:
    """A Booster or its wrapper as an ensemble. The trees after an early stop are left out."""
    return parse_lightgbm(getattr(model, "booster_", model).model_to_string())


@parsing()
def parse_lightgbm(text: str) -> Ensemble:
    header, *blocks = map(fields, sections(text))
    objective, *options = header.get("objective", "custom").split()
    if objective not in ("binary", "cross_entropy"):
        raise NotApplicable(f"LightGBM's objective {objective} does not give one probability.")
    if any(block.get("is_linear") == "1" for block in blocks):
        raise NotApplicable("LightGBM's linear trees are not constant within a leaf.")
    slope = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    missing: dict[int, tuple[float, float]] = {}
    nodes = pack([_tree(block, slope, missing) for block in blocks])
    divisor = len(blocks) if "average_output" in header else 1
    return Ensemble(nodes, int(header["max_feature_idx"]) + 1, divisor=divisor, missing=missing)


def sections(text: str) -> list[str]:
    """The header, and then the text of each tree."""
    return text.partition("\nend of trees")[0].split("\nTree=")


def fields(section: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in section.split("\n"))


def numbers(block: dict[str, str], name: str, dtype: Any = np.int64) -> Any:
    return np.array(block.get(name, "").split(), dtype=dtype)


def children(block: dict[str, str], name: str) -> Any:
    """One side's links, with the leaves numbered after the splits instead of -1, -2 and so on."""
    child = numbers(block, name)
    splits = len(child)
    # A link past the last split would pass for a leaf. As a link to the root, it is refused.
    child[child >= splits] = 0
    return np.concatenate([np.where(child < 0, splits + ~child, child), np.full(splits + 1, -1)])


def _tree(block: dict[str, str], slope: float, missing: dict[int, tuple[float, float]]) -> Tree:
    feature, kind = numbers(block, "split_feature"), numbers(block, "decision_type")
    threshold, leaves = (numbers(block, name, np.float64) for name in ("threshold", "leaf_value"))
    category = (kind & CATEGORY) > 0
    bounds, words = numbers(block, "cat_boundaries"), numbers(block, "cat_threshold").astype("<u4")
    sets: dict[int, Any] = {}
    for node in np.flatnonzero(category).tolist():
        bits = words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]]
        sets[node] = np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))
    has_default = (kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING)) > 0
    gap_left = ~category & np.where(has_default, (kind & _DEFAULT_LEFT) > 0, threshold >= 0)
    zero_is_gap = feature[~category & ((kind & _ZERO_IS_MISSING) > 0)]
    missing.update(dict.fromkeys(zero_is_gap.tolist(), (-_ZERO, _ZERO)))
    beside_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(np.abs(threshold) <= _ZERO, beside_zero, threshold)

    def then_leaves(splits: Any, filler: float) -> Any:
        return np.concatenate([splits, np.full(len(leaves), filler, dtype=splits.dtype)])

    return Tree(
        children(block, "left_child"),
        children(block, "right_child"),
        then_leaves(feature, 0),
        then_leaves(threshold, 0),
        then_leaves(gap_left, 0),
        np.concatenate([np.zeros(len(feature)), slope * leaves]),
        sets,
    )
