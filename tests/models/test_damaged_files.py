"""A damaged model file gets one line of error, or works. A crash here ends the test worker."""

import contextlib
import functools
import io
import json
import random
import re
import zipfile

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost as xgb
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import redtab as rt

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
MIXED = pd.DataFrame(
    {
        "debt": RNG.random(200).round(2),
        "age": RNG.integers(18, 80, 200),
        "region": pd.Categorical(RNG.choice(["n", "s", "w"], 200)),
    }
)
NUMBERS = MIXED[["debt", "age"]]
RISK = MIXED["debt"] + 0.4 * (MIXED["region"] == "s") + MIXED["age"] / 200
TWO, THREE = (RISK > 0.9).to_numpy(int), np.digitize(RISK, [0.7, 1.1])


def extreme(**settings):
    return xgb.XGBClassifier(**{"n_estimators": 3, "max_depth": 3, "n_jobs": 1} | settings)


def light(**settings):
    small = {"n_estimators": 3, "num_leaves": 4, "min_data_per_group": 5}
    return lgb.LGBMClassifier(**small | settings, verbose=-1, n_jobs=1)


XGBOOST = {
    "plain": (extreme(), NUMBERS, TWO),
    "categories": (extreme(enable_categorical=True), MIXED, TWO),
    "dart": (extreme(booster="dart", rate_drop=0.5), NUMBERS, TWO),
    "stopped": (extreme(n_estimators=30, learning_rate=1, early_stopping_rounds=1), NUMBERS, TWO),
    "pruned": (extreme(tree_method="exact", gamma=4), NUMBERS, TWO),
    "linear": (extreme(booster="gblinear"), NUMBERS, TWO),
    "classes": (extreme(), NUMBERS, THREE),
    "vector leaves": (extreme(multi_strategy="multi_output_tree"), NUMBERS, THREE),
}
LIGHTGBM = {
    "plain": (light(), NUMBERS, TWO),
    "categories": (light(), MIXED, TWO),
    "linear": (light(linear_tree=True), NUMBERS, TWO),
    "classes": (light(), NUMBERS, THREE),
}
SMALL = {"n_estimators": 2, "max_depth": 3, "random_state": 0}
SKOPS = {
    "forest": (ensemble.RandomForestClassifier(**SMALL), NUMBERS, TWO),
    "boosting": (ensemble.GradientBoostingClassifier(**SMALL), NUMBERS, TWO),
    "histogram": (ensemble.HistGradientBoostingClassifier(max_iter=2), MIXED, TWO),
    "svc": (SVC(), NUMBERS, TWO),
    "xgboost": (make_pipeline(StandardScaler(), extreme()), NUMBERS, TWO),
    "lightgbm": (make_pipeline(StandardScaler(), light()), NUMBERS, TWO),
}
FORMATS = {"json": XGBOOST, "ubj": XGBOOST, "text": LIGHTGBM, "skops": SKOPS}
FILES = [(form, name) for form, models in FORMATS.items() for name in models]


@functools.cache
def saved(form, name):
    """A whole file, and the domain that its model scores."""
    model, rows, labels = FORMATS[form][name]
    stops = {"eval_set": [(rows[150:], labels[150:])], "verbose": False}
    model.fit(rows[:150], labels[:150], **stops if name == "stopped" else {})
    frame = rows.assign(y=labels)
    domain = rt.domains.from_frames(frame[:150], frame[150:], target="y", positive=1, threshold=0.5)
    if form == "skops":
        return skops.io.dumps(model), domain
    if form == "text":
        return model.booster_.model_to_string().encode(), domain
    return bytes(model.get_booster().save_raw(form)), domain


def use(path, domain):
    model, rows = rt.models.load(path), domain.test[:2]
    score = rt.models.scorer(model, domain)
    score(domain.test)
    rt.attacks.ice(score, rows, "debt", points=3)
    with contextlib.suppress(rt.NotApplicable):
        rt.attacks.evade(model, domain, rows, queries=30, seconds=0.05)


def other_number(rng, number):
    return rng.choice([number + 1, number - 1, number * 10, -1, 0, 1, 2, 9, 10**6, 2**31 - 1])


def drop_or_repeat(rng, items):
    at = rng.randrange(len(items))
    return items[:at] + items[at : at + 1] * rng.choice([0, 2]) + items[at + 1 :]


def damage_bytes(rng, data):
    at = rng.randrange(len(data))
    if rng.random() < 0.2:
        return drop_or_repeat(rng, data)
    byte = rng.choice([rng.randrange(256), data[at] ^ 1 << rng.randrange(8)])
    return data[:at] + bytes([byte]) + data[at + 1 :]


def damage_number(rng, text):
    if not (numbers := list(re.finditer(r"-?\d+", text))):
        return text[1:]
    found = rng.choice(numbers)
    new = rng.choice([other_number(rng, int(found[0])), found[0][:-1] + rng.choice("0123456789")])
    return f"{text[: found.start()]}{new}{text[found.end() :]}"


def places(part):
    """Each (container, key) in a JSON document, but for the elements of flat lists."""
    keys = part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ()
    for key in keys:
        if isinstance(part, dict) or isinstance(part[key], dict | list):
            yield part, key
            yield from places(part[key])


def damage_json(rng, data):
    document = json.loads(data)
    filled = [(part, key) for part, key in places(document) if part[key] != []]
    name = rng.choice(sorted({str(key) for _, key in filled}))
    part, key = rng.choice([place for place in filled if str(place[1]) == name])
    if isinstance(part[key], dict) or rng.random() < 0.1:
        del part[key]
    elif isinstance(part[key], list) and rng.random() < 0.4:
        part[key] = drop_or_repeat(rng, part[key])
    else:
        with contextlib.suppress(json.JSONDecodeError):
            part[key] = json.loads(damage_number(rng, json.dumps(part[key])))
    return json.dumps(document).encode()


def damage_ubj(rng, data):
    """One byte of a value: these follow the names, which most blind changes would hit."""
    found = rng.choice(
        list(re.finditer(rb"(?s)[a-z_]{2,}(?:\[\$.#L\0{6}|\[#L\0{6}|SL\0{7}.|i)", data))
    )
    at = min(found.end() + rng.choice([0, 0, 1, rng.randrange(30)]), len(data) - 1)
    byte = rng.choice([*b"0129\0\1\2\x09\x7f\xff"])
    return data[:at] + bytes([byte]) + data[at + 1 :]


def resized(text):
    """LightGBM's text with `tree_sizes` put right, so that they do not give the damage away."""
    trees = re.split(r"(?m)^(?=Tree=)", text.partition("end of trees")[0])[1:]
    return re.sub("tree_sizes=.*", f"tree_sizes={' '.join(str(len(t)) for t in trees)}", text)


def damage_text(rng, data):
    lines = data.decode().split("\n")
    at = rng.choice([n for n, line in enumerate(lines) if "=" in line or rng.random() < 0.05])
    name, equals, values = lines[at].partition("=")
    if rng.random() < 0.2:
        lines[at : at + 1] *= rng.choice([0, 2])
    elif rng.random() < 0.3:
        lines[at] = name + equals + " ".join(drop_or_repeat(rng, values.split(" ")))
    else:
        lines[at] = name + equals + damage_number(rng, values) if equals else name[1:]
    text = "\n".join(lines)
    return (resized(text) if rng.random() < 0.8 else text).encode()


def damage_array(rng, data):
    array = np.load(io.BytesIO(data))
    if array.ndim and array.size and rng.random() < 0.3:
        axis = rng.randrange(array.ndim)
        array = array.take(np.array(drop_or_repeat(rng, [*range(array.shape[axis])]), int), axis)
    else:
        cells = array[rng.choice(array.dtype.names)] if array.dtype.names else array
        if cells.size and cells.dtype.kind in "biuf":
            at = rng.randrange(cells.size)
            cells.flat[at] = np.array(other_number(rng, cells.flat[at].item())).astype(cells.dtype)
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def damage_skops(rng, data):
    """Damage inside the zip, under fresh checksums, as if it came before the model was saved."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    schema = json.loads(members["schema.json"])
    nodes = [part[key] for part, key in places(schema) if isinstance(part[key], dict)]
    files = [node["file"] for node in nodes if "file" in node]
    values = [node for node in nodes if node.get("is_json")]
    buffers = [name for name in files if name.endswith(".bin")]
    texts = [node for node in values if node["content"].startswith('"tree\\n')]
    if buffers and rng.random() < 0.8:
        members[buffers[0]] = rng.choice([damage_bytes, damage_ubj])(rng, members[buffers[0]])
    elif texts and rng.random() < 0.8:
        text = damage_text(rng, json.loads(texts[0]["content"]).encode())
        texts[0]["content"] = json.dumps(text.decode())
    elif rng.random() < 0.6:
        name = rng.choice([name for name in files if name.endswith(".npy")])
        members[name] = damage_array(rng, members[name])
    else:
        node = rng.choice([node for node in values if node["content"].isdigit()])
        # skops builds only the first of the values that share an id.
        node.pop("__id__", None)
        node["content"] = damage_number(rng, node["content"])
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, member in (members | {"schema.json": json.dumps(schema)}).items():
            archive.writestr(name, member)
    return buffer.getvalue()


def damaged(form, name, seed):
    rng = random.Random(f"{form} {name} {seed}")
    aimed = {"json": damage_json, "ubj": damage_ubj, "text": damage_text, "skops": damage_skops}
    return (aimed[form] if rng.random() < 0.75 else damage_bytes)(rng, saved(form, name)[0])


@pytest.mark.parametrize(("form", "name"), FILES)
def test_a_fuzzed_file_works_or_gets_one_line(form, name, tmp_path):
    path, (whole, domain), refused = tmp_path / "model", saved(form, name), 0
    path.write_bytes(whole)
    use(path, domain)
    for seed in range(12):
        path.write_bytes(damaged(form, name, seed))
        try:
            use(path, domain)
        except rt.InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused


def assert_refused(data, tmp_path, message=None):
    (tmp_path / "model").write_bytes(data)
    with pytest.raises(rt.ModelError, match=message):
        rt.models.load(tmp_path / "model")


def replaced(data, pattern, new):
    changed, count = re.subn(pattern, new, data, count=1)
    assert count
    return changed


def test_damaged_files_are_refused(tmp_path):
    files = [("json", "stopped"), ("ubj", "stopped"), ("text", "categories"), ("skops", "forest")]
    for data, _ in (saved(*file) for file in files):
        for share in (0, 0.3, 0.9):
            assert_refused(data[: int(len(data) * share)], tmp_path)
    assert_refused(b"a,b\n1,2\n", tmp_path)
    text = saved("text", "categories")[0]
    assert_refused(text.replace(b"leaf_value", b"x"), tmp_path)
    assert_refused(text.replace(b"leaf_value=0.", b"leaf_value=0"), tmp_path, "damaged")
    (tmp_path / "model").write_bytes(text.replace(b"\n", b"\r\n"))
    assert rt.models.load(tmp_path / "model").num_trees() == 3


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("plain", "left_children", 10**6),
        ("plain", "right_children", 1),
        ("plain", "split_indices", 2),
        ("plain", "parents", 10**6),
        ("plain", "id", 1),
        ("plain", "tree_info", 9),
        ("plain", "iteration_indptr", 9),
        ("plain", "num_trees", 4),
        ("plain", "num_class", 2**31 - 1),
        ("plain", "size_leaf_vector", 2),
        ("plain", "size_leaf_vector", -1),
        ("stopped", "best_iteration", 99),
        ("linear", "num_target", 9),
        ("categories", "categories", -1),
        ("categories", "categories_segments", 10**6),
        ("categories", "categories_sizes", 10**6),
        ("categories", "sorted_idx", 9),
        ("vector leaves", "size_leaf_vector", 9),
    ],
)
def test_a_wrong_count_or_index_in_xgboost(name, field, value, tmp_path):
    data = replaced(saved("json", name)[0].decode(), rf'("{field}":["\[]?)\d+', rf"\g<1>{value}")
    assert_refused(data.encode(), tmp_path, "damaged")


def test_a_missing_field_in_a_tree_with_vector_leaves(tmp_path):
    data = saved("json", "vector leaves")[0]
    assert_refused(data.replace(b"split_type", b"x", 1), tmp_path, "damaged")
    if b"leaf_weights" in data:
        assert_refused(data.replace(b"leaf_weights", b"x"), tmp_path, "before XGBoost 3.2")


def test_a_huge_length_in_ubjson_is_not_allocated(tmp_path):
    data = replaced(saved("ubj", "plain")[0], rb"(parents\[\$l#L\0\0\0)\0", b"\\1\x7f")
    assert_refused(data, tmp_path, "cut short")


@pytest.mark.parametrize(
    ("name", "pattern", "new"),
    [
        ("plain", "left_child=", "left_child=9"),
        ("plain", r"(left_child=[ \d]*)-1", r"\g<1>3"),
        ("plain", r"internal_value=\S+ ", "internal_value="),
        ("plain", "num_tree_per_iteration=1", "num_tree_per_iteration=0"),
        ("plain", "objective=.*", "objective= "),
        ("plain", "(feature_infos=.*?):", r"\1"),
        ("plain", "boosting: ", "boosting "),
        ("plain", "decision_type=2", "decision_type=1"),
        ("classes", "num_class:3", "num_class:9"),
        ("categories", "cat_boundaries=0 1", "cat_boundaries=0 1000000"),
        ("linear", r"(leaf_features= *)\d", r"\g<1>1000000"),
    ],
)
@pytest.mark.parametrize("in_skops", [False, True])
def test_a_wrong_line_in_lightgbm(name, pattern, new, in_skops, tmp_path, monkeypatch):
    text = resized(replaced(saved("text", name)[0].decode(), pattern, new))
    monkeypatch.setattr(lgb.Booster, "__getstate__", lambda _: {"_handle": text})
    data = skops.io.dumps(LIGHTGBM[name][0]) if in_skops else text.encode()
    assert_refused(data, tmp_path, "damaged")


def test_an_xgboost_buffer_is_checked_before_skops_builds_it(tmp_path, monkeypatch):
    data = replaced(saved("ubj", "plain")[0], rb"(tree_info\[#L\0{7}\x03i)\0", b"\\1\x09")
    monkeypatch.setattr(xgb.Booster, "__getstate__", lambda _: {"handle": bytearray(data)})
    assert_refused(skops.io.dumps(XGBOOST["plain"][0]), tmp_path, "damaged")


def first_predictor(model):
    return model._predictors[0][0]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("forest", lambda model: model.estimators_[1].tree_.children_left.put(0, 10**6)),
        ("forest", lambda model: model.estimators_[1].tree_.feature.put(0, 2)),
        ("forest", lambda model: setattr(model, "n_classes_", 2**31 - 1)),
        ("xgboost", lambda model: setattr(model[-1], "n_classes_", 2**31 - 1)),
        ("boosting", lambda model: setattr(model, "estimators_", model.estimators_.T)),
        ("histogram", lambda model: first_predictor(model).nodes["bitset_idx"].fill(10**6)),
        ("histogram", lambda model: model._bin_mapper.is_categorical_.fill(0)),
        ("svc", lambda model: model._n_support.put([0, 1], [-(10**6), 10**6])),
        ("svc", lambda model: setattr(model, "_dual_coef_", model._dual_coef_[:, 1:])),
    ],
)
def test_a_wrong_array_in_scikit_learn(name, damage, tmp_path):
    (tmp_path / "whole").write_bytes(saved("skops", name)[0])
    damage(model := rt.models.load(tmp_path / "whole"))
    assert_refused(skops.io.dumps(model), tmp_path, "damaged")


def test_a_changed_number_in_a_skops_file_fails_its_checksum(tmp_path):
    data = saved("skops", "svc")[0]
    number = SKOPS["svc"][0].support_vectors_[0].tobytes()
    assert_refused(data.replace(number, number[::-1]), tmp_path, "CRC")
