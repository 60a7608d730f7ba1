"""The tree readers beside the libraries' own predictions, and on damaged models."""

import copy
import json

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy.special import expit
from sklearn import ensemble

import redtab as rt
from redtab.models.families import family_of
from redtab.models.families.lightgbm import parse_lightgbm
from redtab.models.families.xgboost import parse_xgboost
from redtab.solver.curves import leaf_sums

RNG = np.random.default_rng(0)
X = RNG.choice([-2.5, 0.0, 0.1, 0.4, 0.7, 2.0**24, 2.0**24 + 2], (300, 3))
Y = (X[:, 0] > 0.2) ^ (X[:, 1] == 0) ^ (RNG.random(300) < 0.1)
GAPPY = np.where(RNG.random(X.shape) < [0.1, 0.1, 0], np.nan, X)
STOPS = {"eval_set": [(GAPPY[:40], ~Y[:40])]}


def scores(trees, table):
    nothing = np.zeros(trees.width, dtype=bool)
    return trees.scores(leaf_sums(trees, trees.mark_gaps(table), nothing, table[:1]))[:, 0]


def read(model):
    return family_of(model).open_for(1, sparse=False)[0]


def xgb(fit=None, **options):
    model = xgboost.XGBClassifier(n_estimators=8, n_jobs=1, **options)
    return model.fit(GAPPY, Y, verbose=False, **fit or {})


def lgb(**options):
    model = lightgbm.LGBMClassifier(n_estimators=8, n_jobs=1, verbose=-1, **options)
    return model.fit(GAPPY, Y)


def forest(kind):
    return kind(5, random_state=0).fit(GAPPY, Y)


def boosting(**options):
    model = ensemble.GradientBoostingClassifier(n_estimators=30, random_state=0, **options)
    return model.fit(X, Y)


MODELS = {
    "xgboost": xgb,
    "xgboost exact": lambda: xgb(tree_method="exact", gamma=2),
    "xgboost stopped early": lambda: xgb(STOPS, early_stopping_rounds=3),
    "xgboost missing": lambda: xgb(missing=0.1),
    "lightgbm": lgb,
    "lightgbm zeros": lambda: lgb(zero_as_missing=True),
    "lightgbm dart": lambda: lgb(boosting_type="dart"),
    "lightgbm without splits": lambda: lgb(min_child_samples=400),
    "forest": lambda: forest(ensemble.RandomForestClassifier),
    "extra trees": lambda: forest(ensemble.ExtraTreesClassifier),
    "boosting stopped early": lambda: boosting(n_iter_no_change=1, tol=0.1),
    "boosting from zero": lambda: boosting(init="zero", loss="exponential"),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=8).fit(GAPPY, Y),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_reader_agrees_at_every_threshold_and_its_neighbours(name):
    model = MODELS[name]()
    trees = read(model)
    cuts = trees.nodes.threshold[np.abs(trees.nodes.threshold) < 1e30]
    values = [cuts, np.unique(X), [] if name.startswith("boosting") else [np.nan] * 20]
    for dtype in (np.float32, np.float64):
        values += [np.nextafter(cuts.astype(dtype), dtype(end)) for end in (-np.inf, np.inf)]
    table = np.random.default_rng(0).choice(np.concatenate(values), (4000, 3))
    np.testing.assert_allclose(scores(trees, table), model.predict_proba(table)[:, 1], atol=1e-6)


def test_dart_weights_are_found_in_the_newer_layout():
    model = xgb(booster="dart", rate_drop=0.5)
    document = json.loads(model.get_booster().save_raw("json"))
    outer = document["learner"]["gradient_booster"]
    if "gbtree" in outer:
        moved = outer["gbtree"]["model"] | {"weight_drop": outer["weight_drop"]}
        document["learner"]["gradient_booster"] = {"name": "gbtree", "model": moved}
    expected = expit(model.predict(GAPPY, output_margin=True))
    np.testing.assert_allclose(scores(parse_xgboost(document), GAPPY), expected, atol=1e-6)


def test_linear_trees_are_refused():
    with pytest.raises(rt.NotApplicable, match="linear"):
        read(lgb(linear_tree=True))


BAD_NUMBERS = [-1, -2, 0, 1, 2, 7, 10**6, 2**31, -(2**31)]


def damaged_xgboost(rng, document):
    document = copy.deepcopy(document)
    tree = rng.choice(document["learner"]["gradient_booster"]["model"]["trees"])
    name = rng.choice(
        ["left_children", "right_children", "split_indices", "split_conditions", "categories_nodes"]
    )
    if tree[name] and rng.random() < 0.8:
        bad = np.nan if name == "split_conditions" else int(rng.choice(BAD_NUMBERS))
        tree[name][rng.integers(len(tree[name]))] = bad
    else:
        tree[name] = tree[name][:-1] if tree[name] else [99]
    return parse_xgboost(document)


def damaged_lightgbm(rng, text):
    lines = text.split("\n")
    names = (
        "left_child",
        "right_child",
        "split_feature",
        "leaf_value",
        "decision_type",
        "max_feature",
    )
    line = rng.choice([number for number, line in enumerate(lines) if line.startswith(names)])
    name, _, values = lines[line].partition("=")
    values = values.split()
    values[rng.integers(len(values))] = str(rng.choice([*BAD_NUMBERS, "", "nan"]))
    lines[line] = f"{name}={' '.join(values)}"
    return parse_lightgbm("\n".join(lines))


def damaged_forest(rng, model):
    model = copy.deepcopy(model)
    tree = model.estimators_[0].tree_
    field = getattr(tree, rng.choice(["children_left", "children_right", "feature"]))
    field[rng.integers(tree.node_count)] = rng.choice(BAD_NUMBERS)
    return read(model)


@pytest.mark.parametrize(
    ("damage", "original"),
    [
        (damaged_xgboost, lambda: json.loads(xgb().get_booster().save_raw("json"))),
        (damaged_lightgbm, lambda: lgb().booster_.model_to_string()),
        (damaged_forest, lambda: forest(ensemble.RandomForestClassifier)),
    ],
)
def test_a_damaged_model_is_refused_or_is_safe_to_walk(damage, original):
    rng, model, refused = np.random.default_rng(0), original(), 0
    for _ in range(120):
        try:
            trees = damage(rng, model)
        except rt.ModelError as error:
            assert "damaged" in str(error)
            refused += 1
            continue
        nodes = trees.nodes
        splits = np.flatnonzero(nodes.feature >= 0)
        assert ((nodes.child[splits] > splits) & (nodes.child[splits] + 1 < len(nodes.child))).all()
        if trees.width == 3:
            assert np.isfinite(scores(trees, GAPPY)).all()
    assert refused > 40


def test_evade_refuses_a_damaged_forest_before_anything_walks_it(loans, split, fit):
    domain = split(loans)
    model = fit(ensemble.RandomForestClassifier(3), domain)
    model.estimators_[1].tree_.children_right[0] = 10**9
    with pytest.raises(rt.ModelError, match="damaged"):
        rt.attacks.evade(model, domain, domain.test)
