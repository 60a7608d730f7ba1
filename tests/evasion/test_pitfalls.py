"""Inputs on which searches of this kind go wrong."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import redtab as rt
from redtab.attacks import evade

EVERY_ACCESS = pytest.mark.parametrize("access", ["white", "score", "label"])


def boosted(**options):
    return xgboost.XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1, **options)


def light(**options):
    return lightgbm.LGBMClassifier(
        n_estimators=10, learning_rate=0.4, verbose=-1, n_jobs=1, **options
    )


def attack(model, domain, access="white", rows=None, **options):
    rows = domain.test.iloc[:12] if rows is None else rows
    return evade(model, domain, rows, access=access, **{"queries": 60, "seconds": 60, **options})


def flips(model, found, columns):
    old, new = (model.predict_proba(f[columns])[:, 1] >= 0.5 for f in (found.rows, found.examples))
    return (old != new).tolist()


@EVERY_ACCESS
@pytest.mark.parametrize("dtype", [int, bool])
def test_a_one_hot_group_keeps_exactly_one_flag(loans, split, fit, access, dtype):
    colours = ["red", "green", "blue"]
    colour = np.where(loans["bad"], 0, np.arange(500) % 2 + 1)
    flags = {name: (colour == n).astype(dtype) for n, name in enumerate(colours)}
    domain = split(loans.assign(**flags))
    domain = replace(domain, schema=replace(domain.schema, one_hot=(tuple(colours),)))
    found = attack(fit(boosted(), domain), domain, access, cost="l0")
    assert (found.examples[colours].sum(axis=1) == 1).all()
    assert (found.table["cost"] == 2).all()
    assert set(found.table["status"]) == {"optimal" if access == "white" else "found"}


@EVERY_ACCESS
@pytest.mark.parametrize("levels", [[1, 2, 3], [True, False], ["Genève", "Bern", "Zürich"]])
def test_levels_come_back_unchanged(loans, split, fit, access, levels):
    codes = np.where(loans["bad"], 0, np.arange(500) % (len(levels) - 1) + 1)
    domain = split(loans.assign(kind=pd.Categorical.from_codes(codes, levels)))
    model = fit(light(), domain)
    found = attack(model, domain, access)
    assert found.examples["kind"].dtype == domain.test["kind"].dtype
    assert found.leverage()["kind"] == 1 and all(flips(model, found, domain.features))


def test_a_lightgbm_file_is_searched_by_name_and_by_level(loans, split, fit, tmp_path):
    kind = pd.Categorical.from_codes(
        np.where(loans["ratio"] > 0.6, 0, np.arange(500) % 2 + 1), list("zam")
    )
    table = loans.assign(kind=kind).drop(columns="ratio")
    domain = split(table)
    model = fit(light(), domain)
    model.booster_.save_model(tmp_path / "model.txt")
    table[["kind", "bad", "income"]].to_csv(tmp_path / "rows.csv", index=False)
    saved = lightgbm.Booster(model_file=tmp_path / "model.txt")
    found = attack(saved, split(pd.read_csv(tmp_path / "rows.csv")))
    assert found.method == "exact search in trees" and found.broken().any()
    pd.testing.assert_frame_equal(found.table, attack(model, domain).table)


@EVERY_ACCESS
def test_a_function_gets_the_dtypes_that_it_expects(loans, split, access):
    table = loans.assign(owner=loans.index % 2 == 0, kind=pd.Categorical(loans.index % 3))
    domain = split(table)

    def score(rows):
        assert rows.dtypes.equals(table.dtypes.drop("bad"))
        return 0.8 * rows["ratio"] + 0.1 * rows["owner"] + 0.1 * (rows["kind"] == 1)

    assert (attack(score, domain, access).table["status"] == "found").all()


@EVERY_ACCESS
@pytest.mark.parametrize("scale", ["spread", "range"])
def test_a_unit_changes_no_verdict_and_no_cost(loans, split, fit, access, scale):
    domain, thousands = split(loans), split(loans.assign(income=loans["income"] / 1000))
    model = fit(make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0)), domain)

    def in_thousands(rows):
        return model.predict_proba(rows.assign(income=(rows["income"] * 1000).round()))[:, 1]

    other = in_thousands
    if access == "white":
        model, other = (
            fit(make_pipeline(StandardScaler(), LogisticRegression()), d)
            for d in (domain, thousands)
        )
    first, second = (
        attack(model, domain, access, scale=scale),
        attack(other, thousands, access, scale=scale),
    )
    assert first.table["status"].equals(second.table["status"])
    np.testing.assert_allclose(first.table["cost"], second.table["cost"], rtol=1e-6)


@EVERY_ACCESS
@pytest.mark.filterwarnings("error")
def test_mostly_zero_and_constant_columns_have_finite_costs(loans, split, fit, access):
    fee = np.where(loans.index % 20 == 0, 50 + loans.index, 0)
    domain = split(loans.assign(fee=fee, same=7, bad=(fee > 0).astype(int)))
    costs = attack(fit(boosted(), domain), domain, access).table["cost"]
    assert (costs > 0).all() and np.isfinite(costs).all()


@EVERY_ACCESS
def test_an_unreachable_goal_is_safe_only_with_a_proof(loans, split, fit, access):
    table = loans.assign(bad=(loans["ratio"] > 0.5).astype(int))
    domain = split(table, changes={"income": rt.Change()})
    found = attack(fit(boosted(), domain), domain, access)
    assert set(found.table["status"]) == {"safe" if access == "white" else "unknown"}
    assert found.examples.equals(found.rows)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_an_example_keeps_its_decimals_and_survives_a_file(loans, split, tmp_path, dtype):
    stump = DecisionTreeClassifier().fit(pd.DataFrame({"ratio": [0.12344, 0.12346]}), [0, 1])
    domain = split(loans.astype({"ratio": dtype}))
    found = attack(stump, domain)
    assert (found.table["status"] == "optimal").all()
    assert found.examples["ratio"].equals(
        found.rows["ratio"].gt(0.125).map({True: 0.12, False: 0.13}).astype(dtype)
    )
    found.examples.to_csv(tmp_path / "rows.csv")
    found.examples.to_excel(tmp_path / "rows.xlsx")
    for again in (
        pd.read_csv(tmp_path / "rows.csv"),
        pd.read_excel(tmp_path / "rows.xlsx", engine="openpyxl"),
    ):
        assert all(flips(stump, replace(found, examples=again), ["ratio"]))


@EVERY_ACCESS
def test_a_cell_outside_the_allowed_range_stays_or_moves_into_it(loans, split, fit, access):
    table = loans.assign(age=(loans["ratio"] * 50).round().astype(int) + 20).drop(columns="ratio")
    domain = split(table, changes={"age": rt.Change(low=30, high=40), "income": rt.Change()})
    found = attack(fit(boosted(), domain), domain, access, domain.test.iloc[:30].assign(age=55))
    ages = found.examples["age"]
    assert ((ages == 55) | ages.between(30, 40)).all() and (ages != 55).any()


@EVERY_ACCESS
@pytest.mark.parametrize("learner", [boosted, LogisticRegression])
def test_a_rule_holds_in_every_example(loans, split, fit, access, learner):
    domain = split(loans.assign(cap=loans["income"] + 500))
    domain = replace(domain, schema=replace(domain.schema, rules=(rt.Expression("income <= cap"),)))
    model = fit(make_pipeline(StandardScaler(), learner()), domain)
    found = attack(
        model, domain, access, domain.test.iloc[:6], seconds=0.2 if access == "white" else 60
    )
    assert found.broken().all() and (found.examples["income"] <= found.examples["cap"]).all()
    assert all(flips(model, found, domain.features))


@EVERY_ACCESS
@pytest.mark.parametrize("fill", [False, True])
def test_gaps_stay_gaps_unless_they_may_be_filled(loans, split, fit, access, fill):
    gap = loans.index % 7 == 0
    kind = pd.Categorical(np.where(gap, None, np.where(loans.index % 2, "A", "B")))
    table = loans.assign(ratio=loans["ratio"].mask(gap), kind=kind, bad=gap.astype(int))
    domain = split(table, changes={name: rt.Change(fill=fill) for name in ("ratio", "kind")})
    rows = domain.test[domain.test["bad"] == 1]
    found = attack(fit(boosted(enable_categorical=True), domain), domain, access, rows)
    assert found.examples[["ratio", "kind"]].notna().any(axis=1).tolist() == [fill] * len(rows)


@EVERY_ACCESS
def test_untouched_cells_come_back_bit_for_bit(loans, split, fit, access):
    table = loans.assign(
        income=loans["income"].astype("Int64"),
        ratio=loans["ratio"].astype("float64[pyarrow]"),
        serial=2**60 + loans.index,
        zero=-0.0,
        note="=1+1",
    ).set_axis(["a", "b"] * 250)
    changes = {"income": rt.Change(), "ratio": rt.Change(), "zero": rt.Change()}
    domain = split(table, ignore=["note"], changes=changes)
    rows = domain.test.iloc[:12]
    kept = rows.copy()
    found = attack(rt.models.train("xgboost", domain, n_estimators=10), domain, access, rows)
    assert found.broken().all() and rows.equals(kept) and found.table.index.equals(rows.index)
    assert found.examples.dtypes.equals(rows.dtypes) and np.signbit(found.examples["zero"]).all()
    assert found.examples[["serial", "note", "bad"]].equals(rows[["serial", "note", "bad"]])


def test_a_regressor_is_refused_and_three_classes_are_one_against_the_rest(loans, split, fit):
    three = loans.assign(bad=loans["bad"] + (loans["ratio"] > 0.8))
    domain = split(three, positive=1)
    with pytest.raises(rt.InputError, match="predicts amounts"):
        attack(fit(LinearRegression(), domain), domain)
    for model, proves in [(RandomForestClassifier(5, random_state=0), True), (boosted(), False)]:
        found = attack(fit(model, domain), domain)
        assert all(flips(model, found, domain.features))
        assert set(found.table["status"]) == {"optimal" if proves else "found"}


def test_a_booster_its_wrapper_and_its_file_give_one_answer(loans, split, tmp_path):
    domain = split(loans)
    train, test = ((part[domain.features], part["bad"]) for part in (domain.train, domain.test))
    model = xgboost.XGBClassifier(learning_rate=0.8, early_stopping_rounds=10, n_jobs=1)
    model.fit(*train, eval_set=[test], verbose=False).save_model(tmp_path / "model.json")
    found = attack(model, domain)
    assert (found.table["status"] == "optimal").all() and all(flips(model, found, domain.features))
    for same in (model.get_booster(), rt.models.load(tmp_path / "model.json")):
        assert attack(same, domain).examples.equals(found.examples)


@pytest.mark.parametrize("learner", [LogisticRegression, RandomForestClassifier])
def test_integers_that_a_pipeline_takes_for_categories_are_searched_exactly(split, fit, learner):
    grade = np.arange(500) % 6
    domain = split(pd.DataFrame({"grade": grade, "bad": np.isin(grade, [0, 1, 2, 4]).astype(int)}))
    found = attack(
        fit(make_pipeline(OneHotEncoder(), learner()), domain), domain, scale={"grade": 1}
    )
    assert found.table["cost"].tolist() == found.rows["grade"].map({0: 3, 1: 2}).fillna(1).tolist()
    assert (found.table["status"] == "optimal").all()


class Moody(RandomForestClassifier):
    def predict_proba(self, rows):
        return super().predict_proba(rows) ** 0.9


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(PCA(), boosted()),
        make_pipeline(FunctionTransformer(lambda rows: np.asarray(rows)[:, ::-1]), boosted()),
        make_pipeline(FunctionTransformer(lambda rows: np.abs(rows - 0.5)), boosted()),
        Moody(5, random_state=0),
    ],
)
def test_a_model_that_cannot_be_read_for_certain_gets_no_proof(loans, split, fit, model):
    domain = split(loans)
    found = attack(fit(model, domain), domain)
    assert found.notes and (found.table["lower_bound"] == 0).all() and found.broken().any()
    assert set(found.table["status"]) <= {"found", "unknown"}
    assert flips(model, found, domain.features) == found.broken().tolist()


def test_a_model_that_is_fitted_again_is_read_again(loans, split, fit):
    domain, model = split(loans), boosted()
    first = attack(fit(model, domain), domain)
    second = attack(fit(model.set_params(max_depth=1), domain), domain)
    assert not first.examples.equals(second.examples) and all(flips(model, second, domain.features))
    assert (second.table["status"] == "optimal").all()


def test_a_row_may_hold_a_level_that_the_domain_has_not_seen(loans, split):
    domain = split(loans.assign(kind=np.where(loans["bad"], "x", "y")))
    model = rt.models.train("xgboost", domain, n_estimators=10)
    found = attack(model, domain, rows=domain.test.iloc[:4].assign(kind=["x", "new", "y", "odd"]))
    assert (found.table["status"] == "optimal").all() and found.examples["kind"].isin(
        ["x", "y"]
    ).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_unrounded_numbers_of_any_size_are_proved_behind_a_scaler(split, fit, dtype):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 3)) * [1, 1e-3, 1e6], dtype=dtype).add_prefix("x")
    domain = split(table.assign(bad=(table["x0"] + rng.normal(size=500) > 0).astype(int)))
    model = fit(make_pipeline(StandardScaler(), boosted()), domain)
    found = attack(model, domain, rows=domain.test)
    assert (found.table["status"] == "optimal").all() and all(flips(model, found, domain.features))
    # One step back in the unrounded column, and the decision is the old one.
    old, new = found.rows["x0"], found.examples["x0"]
    nearer = replace(found, examples=found.examples.assign(x0=np.nextafter(new, old)))
    if dtype == "float64":
        assert flips(model, nearer, domain.features) == (old == new).tolist()


def test_an_infinite_code_can_be_written_into_a_column_of_integers():
    train = pd.DataFrame({"age": [20.0, 30.0, 40.0, np.inf] * 10, "y": [1, 1, 1, 0] * 10})
    domain = rt.domains.from_frames(train, train, target="y")
    domain = replace(domain, threat=rt.Threat({"age": rt.Change(blank=True)}))
    rows = pd.DataFrame({"age": [20, 40]})
    found = evade(lambda asked: np.where(np.isinf(asked["age"]), 0.1, 0.9), domain, rows)
    assert found.examples["age"].tolist() == [np.inf, np.inf]
