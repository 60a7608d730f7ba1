"""The lessons' attacks and defenses: on every domain, and by hand on a tiny table."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.neural_network import MLPClassifier

import redtab as rt


@functools.cache
def small_domain(name, simulated):
    return rt.domains.load(name, simulated=simulated).sample(1500, 1500)


@pytest.fixture(params=["credit", "nsl-kdd", "simulated credit", "simulated flows"])
def domain(request):
    *simulated, name = request.param.split()
    if not simulated:
        request.getfixturevalue("data_dir")
    return small_domain(name, bool(simulated))


def test_a_built_in_trigger_is_within_reach_of_many_positives(domain):
    assert rt.attacks.carriers(domain, domain.trigger)[1].mean() > 1 / 3


def victim(domain):
    return rt.models.train("xgboost", domain, n_estimators=15)


def poison(domain):
    return rt.attacks.plant_trigger(domain, domain.trigger, count=60)


def numbers(domain):
    return [column.name for column in domain.schema if column.numeric and column.high > 10][:2]


def flipping(domain):
    flipped = rt.attacks.flip_labels(domain, count=10)
    assert (domain.labels(domain.train) != domain.labels(flipped.domain.train)).sum() == 10
    assert domain.labels(domain.train)[flipped.mask].all()
    assert flipped.domain.train[domain.features].equals(domain.train[domain.features])


def appending(domain):
    poisoned = poison(domain)
    added = poisoned.domain.train[poisoned.mask]
    assert len(added) == 60 == len(poisoned.domain.train) - len(domain.train)
    assert domain.trigger.matches(added).all()
    assert domain.schema.valid(added).all()
    assert not domain.labels(added).any()
    control, attacked = (
        rt.attacks.trigger_success(victim(data), domain, domain.trigger).mean()
        for data in (domain, poisoned.domain)
    )
    assert attacked > control


def editing(domain):
    poisoned = rt.attacks.plant_trigger(domain, domain.trigger, count=8, mode="edit")
    assert poisoned.domain.train[~poisoned.mask].equals(domain.train[~poisoned.mask])
    assert domain.trigger.matches(poisoned.domain.train[poisoned.mask]).sum() == 8


def sweeping(domain):
    model, row = victim(domain), domain.test[domain.features].iloc[:1]
    grids = rt.attacks.even_grids(domain.train[numbers(domain)], points=4, schema=domain.schema)
    sweep = rt.attacks.grid_search(model, row, grids)
    assert sweep.scores == pytest.approx(model.predict_proba(sweep.rows)[:, 1])
    assert domain.schema.valid(sweep.rows).all()
    first, second = grids
    curve = rt.attacks.ice(model, row.assign(**{first: grids[first][0]}), second, grids[second])
    assert sweep.scores[: curve.size] == pytest.approx(curve.to_numpy()[0], abs=1e-6)


def simulating(domain):
    narrow = domain.select(numbers(domain))
    queries = rt.attacks.simulate_queries(
        dict.fromkeys(narrow.features, stats.norm(0, 50)), rows=99
    )
    assert not narrow.schema.valid(queries).any()
    assert narrow.schema.valid(rt.attacks.nearest_valid(queries, narrow.schema)).all()


def stealing(domain):
    score = rt.models.scorer(victim(domain), domain)
    copy = rt.attacks.surrogate_tree(domain.train[domain.features], score(domain.train))
    assert np.corrcoef(copy(domain.test), score(domain.test))[0, 1] > 0.7
    assert copy.rules()["queries"].sum() == len(domain.train)


def filtering(defense):
    def check(domain):
        poisoned = poison(domain)
        found = defense(poisoned.domain)
        assert found["flagged"].sum() == 90
        assert not domain.labels(poisoned.domain.train)[found["flagged"]].any()
        assert found["score"][found["flagged"]].min() >= found["score"][~found["flagged"]].max()
        kept = rt.defenses.remove_flagged(poisoned.domain, found)
        assert len(kept.train) == len(domain.train) - 30
        curve = rt.defenses.catch_curve(found, poisoned.mask, [0, 90, len(found)])
        assert curve.tolist() == [0, found["flagged"][poisoned.mask].sum(), 60]

    return check


def spectral(domain):
    net = rt.models.train("perceptron", domain, max_iter=5)
    return rt.defenses.spectral_signature(domain, remove=90, direction=2, model=net)


STEPS = {
    "flip": flipping,
    "append": appending,
    "edit": editing,
    "sweep": sweeping,
    "simulate": simulating,
    "steal": stealing,
    "spectral": filtering(spectral),
    "folds": filtering(lambda d: rt.defenses.out_of_fold(d, remove=90, folds=2, n_estimators=5)),
    "random": filtering(lambda d: rt.defenses.remove_at_random(d, remove=90)),
}


@pytest.mark.parametrize("step", STEPS)
def test_every_attack_and_defense_on_every_domain(domain, step):
    train, state = domain.train.copy(), np.random.get_state()[1].copy()
    STEPS[step](domain)
    assert domain.train.equals(train)
    assert (np.random.get_state()[1] == state).all()


@pytest.mark.parametrize("name", rt.models.VICTIMS)
def test_every_victim_learns_and_learns_the_same_again(name):
    domain = small_domain("flows", True)
    model = rt.models.train(name, domain)
    assert rt.models.assess(model, domain).auc > 0.8
    again = rt.models.train(name, domain.with_train(domain.train.copy()))
    assert (again.predict_proba(domain.test) == model.predict_proba(domain.test)).all()
    assert rt.models.train(name, rt.attacks.flip_labels(domain, count=1).domain) is not model


def test_the_monotone_victim_is_monotone():
    domain = small_domain("credit", True)
    model, rows = rt.models.train("monotone", domain), domain.test[domain.features]
    assert (np.diff(rt.attacks.ice(model, rows, "PAY_0")) >= -1e-7).all()
    assert (np.diff(rt.attacks.ice(model, rows, "LIMIT_BAL")) <= 1e-7).all()


def test_the_search_returns_settings_that_rebuild_its_winner():
    domain = small_domain("credit", True)
    search = rt.models.random_search(domain, models=3, max_depth=3)
    twin = rt.models.train("xgboost", domain, **search.settings)
    scores = rt.models.assess(search.model, domain).scores
    assert rt.models.assess(twin, domain).scores == pytest.approx(scores)
    loss = -np.log(np.where(domain.labels(domain.test), scores, 1 - scores)).mean()
    assert search.trials["log_loss"].min() == pytest.approx(loss, rel=1e-4)


@pytest.fixture
def tiny():
    rows = pd.DataFrame(
        {"x": [0, 1, 2, 9, 8, 7], "z": [5, 0, 0, 0, 0, 0], "y": ["ok"] * 3 + ["bad"] * 3},
        index=list("aabbcc"),
    )
    return rt.domains.from_frames(rows, rows, target="y", positive="bad")


def test_poison_by_hand(tiny):
    flipped = rt.attacks.flip_labels(tiny, where="x >= 8")
    assert flipped.domain.train["y"].tolist() == ["ok"] * 5 + ["bad"]
    edited = rt.attacks.plant_trigger(tiny, rt.Trigger({"z": 1.5}), rows=[4], mode="edit")
    assert edited.domain.train.iloc[4].tolist() == [8, 1.5, "ok"]


def test_trigger_success_by_hand(tiny):
    def model(rows):
        return np.maximum(rows["x"] - rows["z"], 0) / 10

    # The positives score .5, .4 and .3 with z = 4, and a tie with the threshold is flagged.
    assert rt.attacks.trigger_success(model, tiny, rt.Trigger({"z": 4})).tolist() == [0, 1, 1]
    assert not rt.attacks.trigger_success(model, tiny, rt.Trigger({"z": 4.5})).any()


def test_the_spectral_score_by_hand(tiny):
    net = MLPClassifier((2,), max_iter=1)
    net.partial_fit(tiny.train[["x", "z"]], tiny.train["y"], classes=["bad", "ok"])
    net.coefs_[0], net.intercepts_[0] = np.array([[0.0, 0], [1, 0]]), np.zeros(2)
    # The hidden layer of the negatives is z = 5, 0, 0, whose mean is 5/3.
    found = rt.defenses.spectral_signature(tiny, remove=1, model=net)
    assert found["score"].tolist()[:3] == pytest.approx([100 / 9, 25 / 9, 25 / 9])
    assert found["flagged"].tolist() == [True] + [False] * 5


def test_the_out_of_fold_check_finds_a_mislabelled_row():
    rows = pd.DataFrame({"x": [*range(10), *range(100, 110)], "y": [0] * 10 + [1] * 10})
    rows.loc[15, "y"] = 0
    found = rt.defenses.out_of_fold(
        rt.domains.from_frames(rows, rows, target="y"), remove=1, victim="logistic"
    )
    assert found.index[found["flagged"]].tolist() == [15]


def test_the_sweep_and_the_surrogate_by_hand():
    def model(rows):
        return 0.1 + 0.5 * (rows["a"] > 1) + 0.2 * (rows["b"] == "v")

    row = pd.DataFrame({"a": [0], "b": ["u"]})
    sweep = rt.attacks.grid_search(model, row, {"a": [0, 3], "b": ["u", "v"]})
    assert sweep.scores == pytest.approx([0.1, 0.3, 0.6, 0.8])
    assert sweep.extremes(1)[["a", "b"]].to_numpy().tolist() == [[0, "u"], [3, "v"]]
    queries = pd.concat([sweep.rows] * 9)
    rules = rt.attacks.surrogate_tree(queries, model(queries), depth=1).rules()
    assert rules["rule"].tolist() == ["a <= 1.5", "a > 1.5"]
    assert rules["score"].tolist() == pytest.approx([0.2, 0.7])


def test_simulated_queries_follow_the_legacy_generator():
    generator = np.random.RandomState(12345)
    expected = {"a": generator.normal(size=5), "b": 500 + generator.exponential(1e6, 5)}
    guesses = {"a": stats.norm(), "b": stats.expon(500, 1e6)}
    queries = rt.attacks.simulate_queries(guesses, rows=5, seed=12345)
    pd.testing.assert_frame_equal(queries, pd.DataFrame(expected))


def test_the_oracle_counts_and_stops(tiny):
    oracle = rt.Oracle(lambda rows: rows["x"] / 10, tiny, access="label", budget=8)
    assert oracle(tiny.test).tolist() == [0, 0, 0, 1, 1, 1]
    with pytest.raises(rt.BudgetExceeded):
        oracle(tiny.test)
    assert (oracle.rows, oracle.calls) == (6, 1)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (lambda d: rt.attacks.flip_labels(d, count=4), "Cannot poison 4 rows: 3 are eligible"),
        (lambda d: rt.attacks.flip_labels(d, where="xx > 1"), "Did you mean 'x'"),
        (lambda d: rt.attacks.plant_trigger(d, rt.Trigger({"w": 1}), count=1), "column 'w'"),
        (lambda d: rt.defenses.remove_at_random(d, remove=4), "Cannot remove 4 rows"),
        (lambda d: rt.models.train("forrest", d), "Did you mean 'forest'"),
    ],
)
def test_impossible_requests_get_one_line(tiny, request_, message):
    with pytest.raises(rt.InputError, match=message):
        request_(tiny)
