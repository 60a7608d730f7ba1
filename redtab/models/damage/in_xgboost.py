"""Checking a saved XGBoost model."""

import json
import re
import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from redtab.core.errors import ModelError
from redtab.models.damage import agree, inside, require, spans
from redtab.solver.ensemble import check_trees, damaged, join, layout

# XGBoost holds a category as a float32, which is exact up to here.
_CATEGORIES = 2**24
_NO_PARENT = (-1, 2**31 - 1)
_ARRAYS = ("split_conditions", "split_type", "default_left", "loss_changes", "sum_hessian")
_NUMBERS = dict(zip(b"iUIlLdD", (struct.Struct(f">{code}") for code in "bBhiqfd"), strict=True))
_CONSTANTS = dict(zip(b"ZTF", (None, True, False), strict=True))


def check_xgboost(data: bytes) -> None:
    """Check what `save_model` wrote, as JSON or UBJSON, or the state of a pickled booster."""
    saved = json.loads(data) if re.match(rb'\{\s*"', data) else _read_ubjson(data)
    learner = saved.get("Model", saved)["learner"]
    shape, outer = learner["learner_model_param"], learner["gradient_booster"]
    width, classes = int(shape["num_feature"]), int(shape["num_class"])
    outputs = max(classes, int(shape.get("num_target", 1)))
    require("classes", classes >= 0)
    for names in ("feature_names", "feature_types"):
        agree("columns", width, len(learner.get(names, ())) or width)
    for source in (learner, saved.get("Config", {}).get("learner", learner)):
        if softmax := source["objective"].get("softmax_multiclass_param"):
            agree("classes", classes, int(softmax["num_class"]))
    if "," in shape["base_score"]:
        agree("classes", outputs, shape["base_score"].count(",") + 1)
    model = outer.get("gbtree", outer)["model"]
    if outer["name"] == "gblinear":
        agree("weights", len(model["weights"]), (width + 1) * outputs)
        return
    trees = model["trees"]
    agree("trees", len(trees), int(model["gbtree_model_param"]["num_trees"]))
    agree("trees", list(range(len(trees))), [tree["id"] for tree in trees])
    agree("trees", len(trees), len(model["tree_info"]))
    # Where dart keeps its weights depends on the version.
    agree("trees", len(trees), *(len(part.get("weight_drop", trees)) for part in (outer, model)))
    if (rounds := model.get("iteration_indptr")) is not None:
        spans("rounds", rounds, len(trees))
        if (best := learner["attributes"].get("best_iteration")) is not None:
            inside("round", int(best), len(rounds) - 1)
    inside("class", model["tree_info"], outputs)
    # Either each leaf holds every output, or each output has trees of its own.
    for size in set(map(_leaf_size, trees)):
        agree("classes", outputs, size if size > 1 else len(set(model["tree_info"])))
    _check_forest(trees, width)
    if "cats" in model:
        _check_levels(model["cats"], width)


def _read_ubjson(data: bytes) -> Any:
    """The part of UBJSON that XGBoost writes. Other readers allocate any length that is stated."""
    at = 0

    def take(count: int) -> bytes:
        nonlocal at
        if (at := at + count) > len(data):
            raise damaged("it is cut short")
        return data[at - count : at]

    def skip(marker: bytes) -> bool:
        return data.startswith(marker, at) and bool(take(len(marker)))

    def length() -> int:
        if (field := take(9))[:1] != b"L":
            raise damaged(f"it cannot be read past byte {at:,}")
        return int.from_bytes(field[1:], "big")

    def value() -> Any:
        if (marker := take(1)[0]) == ord("{"):
            return {take(length()).decode(): value() for _ in iter(lambda: skip(b"}"), True)}
        if marker == ord("[") and skip(b"#"):
            return [value() for _ in range(length())]
        if marker == ord("[") and skip(b"$") and (kind := _NUMBERS.get(take(1)[0])) and skip(b"#"):
            return np.frombuffer(take(length() * kind.size), kind.format)
        if marker == ord("S"):
            return take(length()).decode()
        if kind := _NUMBERS.get(marker):
            return kind.unpack(take(kind.size))[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        raise damaged(f"it cannot be read past byte {at:,}")

    return value()


def _leaf_size(tree: Any) -> int:
    """How many outputs a leaf holds. Older versions write 0 for one."""
    return int(tree["tree_param"]["size_leaf_vector"]) or 1


def _check_forest(trees: Sequence[Any], width: int) -> None:
    sizes = [int(tree["tree_param"]["num_nodes"]) for tree in trees]
    parents = join([tree["parents"] for tree in trees], sizes)
    links = itemgetter("left_children", "right_children", "split_indices")
    agree("nodes", sizes, [len(tree["left_children"]) for tree in trees])
    left, right, _ = check_trees(list(map(links, trees)), width)
    starts, owner = layout(sizes)
    splits = np.flatnonzero(left != -1)
    # XGBoost finds a right child by adding one to the left, and walks up through the parents.
    start = starts[owner[splits]]
    require("links", np.array_equal(right[splits], left[splits] + 1))
    for side in (left, right):
        require("links", np.array_equal(parents[side[splits] + start] + start, splits))
    inside("node", np.delete(parents, starts), np.delete(np.take(sizes, owner), starts))
    require("links", np.isin(parents[starts], _NO_PARENT).all())
    agree("fields", *(tree.keys() for tree in trees))
    for tree, size in zip(trees, sizes, strict=True):
        agree("nodes", size, *(len(tree[name]) for name in _ARRAYS if name in tree))
        _check_leaves(tree, size)
        _check_sets(tree)


def _check_leaves(tree: Any, nodes: int) -> None:
    import xgboost

    outputs, version = _leaf_size(tree), tuple(map(int, xgboost.__version__.split(".")[:2]))
    if outputs == 1 or version < (3, 2):
        agree("leaves", len(tree["base_weights"]), nodes * outputs)
        return
    # From 3.2 on, XGBoost reads these fields without looking whether they are there.
    if not tree.keys() >= {"leaf_weights", *_ARRAYS}:
        raise ModelError("The multi-output trees are damaged, or were saved before XGBoost 3.2.")
    # Such a leaf keeps the number of its row of weights in place of a right child.
    rows = np.asarray(tree["right_children"])[np.asarray(tree["left_children"]) == -1]
    agree("leaves", len(tree["leaf_weights"]), len(rows) * outputs)
    inside("leaf", rows, len(rows))


def _check_sets(tree: Any) -> None:
    nodes, starts, sizes = (
        list(tree.get(f"categories_{name}", ())) for name in ("nodes", "segments", "sizes")
    )
    agree("categories", nodes, np.flatnonzero(tree.get("split_type", ())).tolist())
    agree("categories", len(nodes), len(starts), len(sizes))
    if nodes:
        agree("categories", [*starts, len(tree["categories"])], [0, *accumulate(sizes)])
        inside("category", sizes, _CATEGORIES)
        inside("category", tree["categories"], _CATEGORIES)


def _check_levels(stored: Any, width: int) -> None:
    counts = []
    for column in stored["enc"]:
        values = column["utf8_bytes"] if "utf8_bytes" in column else column["values"]
        if len(offsets := column.get("offsets", ())):
            spans("levels", offsets, len(values))
        if "utf8_bytes" in column:
            text = bytes(list(values))
            levels = {text[start:end].decode() for start, end in pairwise(offsets)}
            agree("levels", len(levels), len(offsets[1:]))
        counts.append(len(offsets[1:] if "offsets" in column else values))
    if counts:
        agree("columns", width, len(counts))
        agree("levels", list(stored["feature_segments"]), [0, *accumulate(counts)])
    agree("levels", len(stored["sorted_idx"]), sum(counts))
    inside("level", stored["sorted_idx"], np.repeat(counts, np.array(counts, dtype=np.int64)))
