"""Unfitted copies that keep no setting which touches a file or a network."""

import re
import sys
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from redtab.core.errors import NotApplicable
from redtab.models.boosters import is_a

_LIGHTGBM = (
    *("config", "convert_model", "data", "input_model", "local_listen_port", "machines"),
    *("machine_list_filename", "num_machines", "output_model", "output_result", "save_binary"),
    *("snapshot_freq", "time_out", "tree_learner", "valid"),
)
_LIGHTGBM_INPUTS = ("forcedbins_filename", "forcedsplits_filename", "parser_config_file")
# The cache of scikit-learn's pipelines, and CatBoost's files.
_OTHERS = {
    *("memory", "allow_writing_files", "output_borders", "save_snapshot", "snapshot_file"),
    *("snapshot_interval", "train_dir"),
}
_GRIDS = ("param_grid", "param_distributions")
_LISTS_OF_PARTS = ("estimators", "steps", "transformer_list", "transformers")


def cannot_retrain(reason: str) -> NotApplicable:
    return NotApplicable(f"This model cannot be retrained: {reason}.")


def isolated(part: Any) -> Any:
    """Like scikit-learn's `clone`, without those settings, at any depth and in any search grid."""
    if isinstance(part, np.ndarray) and part.dtype == object:
        return np.frompyfunc(isolated, 1, 1)(part)
    if type(part) in (list, tuple, set):
        kept = (item for item in part if not is_a(item, "xgboost.callback", "TrainingCheckPoint"))
        return type(part)(map(isolated, kept))
    if type(part) is dict:
        return {key: isolated(value) for key, value in part.items()}
    if not _is_estimator(part):
        return clone(part, safe=False)
    if isinstance(part, FrozenEstimator) or str(vars(part).get("cv")) == "prefit":
        raise cannot_retrain("a part of it is frozen, and would not learn from the new rows")
    copy = clone(part)
    settings = _own_settings(copy.get_params(deep=False))
    if is_a(part, "lightgbm", "LGBMModel"):
        settings = lightgbm_settings(settings)
    if is_a(part, "catboost", "CatBoost"):
        settings["allow_writing_files"] = False  # By default it logs to the current folder.
    for name in settings.keys() & _GRIDS:
        grids = settings[name]
        settings[name] = _grid(grids) if isinstance(grids, Mapping) else list(map(_grid, grids))
    fresh = type(copy)(**{name: isolated(value) for name, value in settings.items()})
    # `clone` also keeps what `set_output` and the requests for metadata have set.
    for name in vars(copy).keys() & {"_sklearn_output_config", "_metadata_request"}:
        setattr(fresh, name, getattr(copy, name))
    return fresh


def lightgbm_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """LightGBM's settings without those for files and networks, under any of their aliases."""
    aliases = sys.modules["lightgbm"].basic._ConfigAliases.get
    if any(settings.get(name) for name in aliases(*_LIGHTGBM_INPUTS)):
        raise cannot_retrain("its training read other files")
    # LightGBM gets them as one text of name=value pairs, in which one could hide another.
    texts = [
        str(v) for v in settings.values() if isinstance(v, str | list | tuple | set | np.ndarray)
    ]
    if any("=" in text for text in texts) or not all(map(re.compile(r"\w+").fullmatch, settings)):
        raise cannot_retrain("one of its settings holds another")
    dropped = aliases(*_LIGHTGBM, *_LIGHTGBM_INPUTS)
    return {name: value for name, value in settings.items() if name not in dropped}


def _own_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    if settings.get("input_borders") or str(settings.get("input")) in ("file", "filename"):
        raise cannot_retrain("its training read other files")
    # A `memory` that is a number is no cache, and may mean something else in a user's step.
    return {
        k: v
        for k, v in settings.items()
        if k not in _OTHERS or (k == "memory" and isinstance(v, Real))
    }


def _grid(grid: Mapping[str, Any]) -> dict[str, Any]:
    """A grid without the keys that could bring such a setting back."""

    def allowed(name: str, value: Any) -> bool:
        if _is_estimator(value) or name in _LISTS_OF_PARTS:
            return name != "memory"
        kept = _own_settings({name: value})
        return bool(lightgbm_settings(kept) if "lightgbm" in sys.modules else kept)

    return {
        key: values
        for key, values in grid.items()
        if all(
            allowed(key.rpartition("__")[2], v)
            for v in (values if np.iterable(values) else [values])
        )
    }


def _is_estimator(part: Any) -> bool:
    return hasattr(part, "get_params") and not isinstance(part, type)
