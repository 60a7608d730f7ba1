"""Splitting up and checking LightGBM's text form."""

import re
from typing import Any

import numpy as np

from redtab.models.damage import agree, inside, require, spans
from redtab.solver.ensemble import check_trees, damaged, parsing

CATEGORY = 1
# LightGBM looks for the "=" or ":" in a line without stopping at its end.
_HEADER = re.compile(r"(?:(?:\w+(?:=[^\0\r\n]*)?)?\n)+")
_TREE = re.compile(r"\d+\n(?:[a-z_]+=[-+. 0-9aefin]*\n)+\n*")
_PARAMETERS = re.compile(r"\nparameters:\n(?:\[\w+: [^\0\r\n]*\]\n)+\n*end of parameters")
_RANGE = re.compile(r"none|\[[-+.\w]+:[-+.\w]+\]|-?\d+(?::-?\d+)*")
# The arrays that LightGBM trusts to have a number for each split (0) or each leaf (1 more).
_ARRAYS = {
    **dict.fromkeys(("threshold", "split_gain"), 0),
    **dict.fromkeys(("internal_value", "internal_weight", "internal_count"), 0),
    **dict.fromkeys(("leaf_value", "leaf_weight", "leaf_count"), 1),
}


def sections(text: str) -> list[str]:
    """The header, and then the text of each tree."""
    return text.partition("\nend of trees")[0].split("\nTree=")


def fields(section: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in section.split("\n"))


def numbers(block: dict[str, str], name: str, dtype: Any = np.int64) -> Any:
    return np.array(block.get(name, "").split(), dtype=dtype)


def links(block: dict[str, str]) -> tuple[Any, Any, Any]:
    """Left links, right links and columns, with the leaves after the splits, not at -1, -2..."""
    sides = np.array([numbers(block, "left_child"), numbers(block, "right_child")])
    splits, leaves = sides.shape[1], np.full(sides.shape[1] + 1, -1)
    # A link past the last split would pass for a leaf. As a link to the root, it is refused.
    sides[sides >= splits] = 0
    left, right = np.where(sides < 0, splits + ~sides, sides)
    columns = numbers(block, "split_feature")
    return np.append(left, leaves), np.append(right, leaves), np.append(columns, leaves)


def check_lightgbm(text: str) -> None:
    """Check the text that `save_model` wrote."""
    if "\nend of trees\n" not in text or "\nend of parameters" not in text:
        raise damaged("it is cut short")
    top, *texts = sections(text)
    header, trees = fields(top), list(map(fields, texts))
    if not (
        _HEADER.fullmatch(top)
        and all(map(_TREE.fullmatch, texts))
        and all(map(_RANGE.fullmatch, header["feature_infos"].split(" ")))
        and header.get("objective", "custom").strip()
        and _PARAMETERS.search(text, text.rindex("\nend of trees\n"))
        and "\0" not in text
    ):
        raise damaged("one of its lines cannot be read")
    if "tree_sizes" in header:
        sizes = [len("\nTree=") + len(section) for section in texts]
        agree("trees", numbers(header, "tree_sizes").tolist(), sizes)
    width, classes = int(header["max_feature_idx"]) + 1, int(header["num_class"])
    stated = re.findall(r"num_class:(\S*)", header.get("objective", ""))
    agree("classes", classes, int(header["num_tree_per_iteration"]), *map(int, stated))
    require("trees", classes > 0 and len(trees) % classes == 0)
    with parsing():
        walks = list(map(links, trees))
    check_trees(walks, width)
    for tree, section, (left, _, _) in zip(trees, texts, walks, strict=True):
        count, kinds = int(tree["num_leaves"]) - 1, numbers(tree, "decision_type")
        agree("nodes", count, len(left) // 2, len(kinds))
        # The tree's number and the blank line are the only fields that have no "=".
        agree("lines", section.count("="), len(tree.keys() - {""}) - 1)
        for name, extra in _ARRAYS.items():
            if count and name in tree:
                agree("nodes", len(tree[name].split()), count + extra)
        _check_sets(tree, (kinds & CATEGORY) > 0)
        if int(tree.get("is_linear", 0)):
            _check_linear_leaves(tree, width)


def _check_sets(tree: dict[str, str], is_category: Any) -> None:
    sets = int(tree["num_cat"])
    agree("categories", sets, np.count_nonzero(is_category))
    if sets:
        bounds = numbers(tree, "cat_boundaries")
        agree("categories", len(bounds), sets + 1)
        spans("categories", bounds, len(numbers(tree, "cat_threshold")))
        inside("category", numbers(tree, "threshold", np.float64)[is_category], sets)


def _check_linear_leaves(tree: dict[str, str], width: int) -> None:
    counts, columns = numbers(tree, "num_features"), numbers(tree, "leaf_features")
    agree("leaves", int(tree["num_leaves"]), len(counts), len(tree["leaf_const"].split()))
    inside("column", counts, width + 1)
    agree("weights", counts.sum(), len(columns), len(tree["leaf_coeff"].split()))
    inside("column", columns, width)
