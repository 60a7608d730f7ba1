"""What XGBoost and LightGBM models know about themselves, and the quick way to call them.

A booster, the estimator that wraps it and its saved file give one answer.
"""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from redtab.core.arrays import Floats
from redtab.core.errors import ModelError
from redtab.solver.from_xgboost import missing_value

NOT_A_CLASSIFIER = (
    "This model predicts amounts, not classes. Wrap it in a function that returns the "
    "probability of the positive class."
)
# More rounds than this past the best one may be further training, which keeps the old best round.
_LONG_PATIENCE = 20
_LINKS: dict[str, Callable[[Any], Any]] = {
    "binary:logitraw": expit,
    "multi:softmax": lambda margins: softmax(margins, axis=1),
}


@dataclass(frozen=True)
class Boosted:
    """A model of either library. `predict` takes a matrix that holds categories as codes.

    `levels(rows)` gives each category's levels by column position, in the order of their codes.
    """

    names: list[str] | None
    width: int
    classes: int
    predict: Callable[[Floats], Any]
    levels: Callable[[pd.DataFrame], dict[int, list[Any]]]
    notes: tuple[str, ...]


def is_a(model: Any, library: str, *kinds: str) -> bool:
    """`isinstance` for a library that may not be installed, without importing it."""
    module = sys.modules.get(library)
    return module is not None and isinstance(model, tuple(getattr(module, k) for k in kinds))


def is_booster(model: Any) -> bool:
    """Whether this is a classifier or a bare booster of XGBoost or LightGBM."""
    return is_a(model, "xgboost", "Booster", "XGBClassifier") or is_a(
        model, "lightgbm", "Booster", "LGBMClassifier"
    )


def boosted(model: Any) -> Boosted | None:
    """The facts about a fitted XGBoost or LightGBM model, or None for any other."""
    if is_a(model, "xgboost", "XGBModel") or is_a(model, "lightgbm", "LGBMModel"):
        model = model if model.__sklearn_is_fitted__() else None
    if is_a(model, "xgboost", "Booster", "XGBModel"):
        return _xgboost(model)
    if is_a(model, "lightgbm", "Booster", "LGBMModel"):
        return _lightgbm(model)
    return None


def _rounds_note(used: int, trained: int | None) -> tuple[str, ...]:
    total = "" if trained is None else f" of {trained}"
    return (f"The model stopped early. Its scores use rounds 1 to {used}{total}, the best ones.",)


def _xgboost(model: Any) -> Boosted:
    wrapped = is_a(model, "xgboost", "XGBModel")
    booster = model.get_booster() if wrapped else model
    learner = json.loads(booster.save_config())["learner"]
    objective, shape = learner["objective"]["name"], learner["learner_model_param"]
    custom = wrapped and callable(model.objective) and hasattr(model, "predict_proba")
    if not objective.startswith(("binary:", "multi:", "reg:logistic")):
        raise ModelError(NOT_A_CLASSIFIER)
    if int(shape.get("num_target", 1)) > 1:
        raise ModelError("This model predicts several targets at once. Audit one at a time.")
    linear, best = learner["gradient_booster"]["name"] == "gblinear", booster.attr("best_iteration")
    used = 0 if best is None or linear else int(best) + 1
    trained, missing = booster.num_boosted_rounds(), missing_value(model)
    # XGBoost 1 records a best round even without early stopping.
    stopped = used and (used < trained or booster.attr("best_score") is not None)
    by_wrapper = wrapped or booster.attr("scikit_learn") is not None
    if used and not by_wrapper and trained - used > max(used, _LONG_PATIENCE):
        raise ModelError(
            f"The booster's best round is {used} of {trained}. It may have been trained further "
            f"after an early stop, and does not say which rounds count. Pass booster[:{used}], or "
            "call booster.set_attr(best_iteration=None) to use them all."
        )
    link = None if custom else _LINKS.get(objective)

    def predict(matrix: Floats) -> Any:
        if linear:
            rows = sys.modules["xgboost"].DMatrix(matrix, missing=missing)
            answer = booster.predict(rows, output_margin=bool(link), validate_features=False)
        else:
            answer = booster.inplace_predict(
                matrix,
                iteration_range=(0, used),
                predict_type="margin" if link else "value",
                missing=missing,
                validate_features=False,
            )
        return link(answer) if link else answer

    return Boosted(
        booster.feature_names,
        booster.num_features(),
        max(2, int(shape["num_class"])),
        predict,
        lambda rows: _xgboost_levels(booster, rows),
        _rounds_note(used, trained) if stopped else (),
    )


def _xgboost_levels(booster: Any, rows: pd.DataFrame) -> dict[int, list[Any]]:
    positions = [n for n, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    if not positions:
        return {}
    _, found, rest = booster.save_raw("json").partition(b'"cats":')
    stored = json.JSONDecoder().raw_decode(rest.decode("latin-1"))[0]["enc"] if found else []
    # An array holds codes. The type "q" is written only where the owner listed the types.
    coded = bool(stored) or booster.feature_names is None or "q" in booster.feature_types
    levels = {}
    for position in positions:
        cells, entry = rows.iloc[:, position], stored[position] if stored else {}
        if entry.get("offsets") and "utf8_bytes" in entry:  # From XGBoost 3.5 on.
            text, spans = bytes(entry["utf8_bytes"]), pairwise(entry["offsets"])
            levels[position] = [text[start:end].decode() for start, end in spans]
        elif entry.get("offsets"):
            text = np.array(entry["values"], dtype=np.int64).astype(np.uint8).tobytes()
            levels[position] = _text_levels(text, entry["offsets"], cells)
        elif entry.get("values"):
            levels[position] = entry["values"]
        elif isinstance(cells.dtype, pd.CategoricalDtype):
            levels[position] = cells.cat.categories.tolist()
        elif cells.dtype.kind not in "iufb" or not (coded or _are_codes(cells)):
            raise ModelError(
                f"The model does not store the levels of {cells.name!r}. Train and save it with "
                "XGBoost 3.1 or later, or give the column the category dtype that it had."
            )
    return levels


def _are_codes(cells: pd.Series) -> bool:
    """Whether pandas would give each of these numbers itself as its code."""
    seen = set(cells.dropna().unique())
    return seen == set(range(len(seen)))


def _text_levels(text: bytes, offsets: Sequence[int], cells: pd.Series) -> list[str]:
    spans = list(pairwise(offsets))
    by_bytes = [text[start:end].decode(errors="replace") for start, end in spans]
    seen = set(map(str, cells.dropna().unique()))
    accented = {level for level in by_bytes if not level.isascii()}
    if accented & seen and (set(by_bytes) <= seen or seen <= set(by_bytes)):
        return by_bytes
    # XGBoost 3.2 counts characters but stores bytes, so the end of the list is cut off.
    # The missing levels are those in the data that have the right start and length.
    kept = text.decode(errors="ignore")
    levels = [kept[start:end] for start, end in spans if end <= len(kept)]
    spare = sorted(seen - set(levels))
    in_order = levels == sorted(levels)
    for start, end in spans[len(levels) :]:
        fitting = [s for s in spare if len(s) == end - start and s.startswith(kept[start:end])]
        if not fitting or (len(fitting) > 1 and not in_order):
            raise ModelError(
                f"XGBoost stored the accented levels of {cells.name!r} cut short, and the data "
                "does not settle them. Train the model with XGBoost 3.4 or later."
            )
        levels.append(fitting[0])
        spare.remove(fitting[0])
    return levels


def _lightgbm(model: Any) -> Boosted:
    wrapped = is_a(model, "lightgbm", "LGBMModel")
    booster = model.booster_ if wrapped else model
    first_round = booster.dump_model(num_iteration=1)
    objective = first_round.get("objective", "custom").split()[0]
    if objective not in ("binary", "multiclass", "multiclassova", "cross_entropy"):
        raise ModelError(NOT_A_CLASSIFIER)
    names = booster.feature_name()
    jobs = model.n_jobs if wrapped and (model.n_jobs or 0) > 0 else 0
    best, trained = booster.best_iteration, booster.current_iteration()
    return Boosted(
        None if names == [f"Column_{n}" for n in range(len(names))] else names,
        len(names),
        max(2, first_round["num_class"]),
        lambda matrix: booster.predict(matrix, num_threads=jobs),
        lambda rows: _lightgbm_levels(booster, rows),
        _rounds_note(best, trained if trained > best else None) if best > 0 else (),
    )


def declared_categories(booster: Any) -> list[int]:
    """The positions of the columns that a LightGBM booster splits as categories."""
    params = booster.params
    declared = params.get("categorical_column") or params.get("categorical_feature") or []
    return sorted(position for position in declared if isinstance(position, int))


def _lightgbm_levels(booster: Any, rows: pd.DataFrame) -> dict[int, list[Any]]:
    """LightGBM stores the lists of levels in column order, but not whose they are."""
    lists, declared = booster.pandas_categorical or [], declared_categories(booster)
    if not lists:
        return {}
    words = [n for n, dtype in enumerate(rows.dtypes) if dtype.kind not in "iufb"]
    fitting = [
        n
        for n in range(rows.shape[1])
        if n in words or any(rows.iloc[:1000, n].dropna().isin(levels).all() for levels in lists)
    ]
    for positions in (sorted({*declared, *words}), words, declared, fitting):
        if len(positions) == len(lists):
            return dict(zip(positions, lists, strict=True))
    raise ModelError(
        f"The model was trained on {len(lists)} category columns, but it is not clear which. "
        "Give those columns the category dtype, as in training."
    )
