"""Rows that a reader could get through are never called safe."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import redtab as rt
from redtab.attacks import evade


def table(rule, **columns):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice(values, 1200) for name, values in columns.items()})
    return rows.assign(bad=rule(rows).astype(int))


def domain_of(rows, **options):
    return rt.domains.from_frames(rows[:900], rows[900:], target="bad", **options)


def fitted(domain, model=None):
    model = DecisionTreeClassifier(random_state=0) if model is None else model
    return model.fit(domain.train[domain.features], domain.train["bad"])


def flagged(model, domain, count=20):
    return domain.test[rt.models.assess(model, domain).flagged][:count]


LEARNERS = {
    "trees": lambda: xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
    "linear": lambda: make_pipeline(SimpleImputer(add_indicator=True), LogisticRegression()),
}


@pytest.mark.parametrize("access", ["white", "score", "label"])
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("blank_is_risky", [True, False])
def test_a_cell_can_be_filled_in_or_left_blank(blank_is_risky, learner, access):
    rows = table(lambda r: r["income"].isna() == blank_is_risky, income=[1, 2, 3, np.nan], n=[1, 2])
    domain = domain_of(rows)
    model = fitted(domain, LEARNERS[learner]())
    found = evade(model, domain, flagged(model, domain), access=access, queries=60, seconds=None)
    assert found.table["cost"].tolist() == [1] * 20
    assert (found.examples["income"].isna() != blank_is_risky).all()
    assert not model.predict(found.examples[domain.features]).any()

    forbidden = rt.Change(fill=False) if blank_is_risky else rt.Change(blank=False)
    strict = domain_of(rows, changes={"income": forbidden})
    assert set(evade(model, strict, found.rows).table["status"]) == {"safe"}
    assert not rt.judge(model, strict, found.rows, found.examples)["allowed"].any()


def test_a_column_that_no_real_row_leaves_blank_is_never_left_blank():
    domain = domain_of(table(lambda r: r["late"] > 0, late=[0, 1, 2], income=[1, 2, 3]))
    found = evade(lambda rows: rows.notna().all(axis=1) * 1.0, domain, domain.test[:5], queries=60)
    assert not found.broken().any()


def test_a_flag_or_a_whole_number_is_left_blank_whatever_the_rows_dtype():
    rows = table(lambda r: r.notna().all(axis=1), owner=[True, False, None], age=[20, 30, np.nan])
    one = pd.DataFrame({"owner": [True], "age": [20]})
    for name in one:
        domain = domain_of(rows, changes={name: rt.Change()})
        found = evade(lambda r: r.notna().all(axis=1) * 1.0, domain, one, queries=20)
        assert found.examples[name].isna().all() and found.broken().all()


def test_a_derived_column_goes_blank_with_its_input():
    rows = table(lambda r: r["income"].notna(), income=[1, 2, 4, np.nan], loan=[4, 8])
    rows = rows.assign(ratio=rows["loan"] / rows["income"])
    domain = domain_of(rows, changes={"income": rt.Change()})
    derived = {"ratio": rt.Expression("loan / income")}
    domain = replace(domain, schema=replace(domain.schema, derived=derived))
    model = LEARNERS["trees"]().fit(rows[["ratio"]], rows["bad"])
    found = evade(model, domain, flagged(model, domain))
    assert set(found.table["status"]) == {"optimal"}
    assert found.examples[["income", "ratio"]].isna().all(axis=None)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("fault", ["none", "out of range"])
def test_a_derived_column_may_come_out_as_it_was(learner, fault):
    rows = table(lambda r: r["rate"] > 2, rate=[1, 2, 3], debt=[0, 1, 2])
    rows = rows.assign(interest=rows["rate"] * rows["debt"], due=rows["rate"] * rows["debt"] + 5)
    domain = domain_of(rows, changes={"rate": rt.Change()})
    derived = {"interest": rt.Expression("rate * debt"), "due": rt.Expression("interest + 5")}
    columns = list(domain.schema)
    if fault == "out of range":
        columns[2] = replace(columns[2], low=1)
    domain = replace(domain, schema=rt.Schema(tuple(columns), derived=derived))
    model = LEARNERS[learner]().fit(rows[["rate"]], rows["bad"])
    no_debt = domain.test.query("rate == 3 and debt == 0")[:3]
    found = evade(model, domain, no_debt, seconds=None)
    assert found.table["status"].tolist() == ["optimal"] * 3
    assert found.examples[["rate", "interest", "due"]].to_numpy().tolist() == [[2, 0, 5]] * 3
    assert not model.predict(found.examples[["rate"]]).any()


@pytest.mark.parametrize("access", ["white", "label"])
@pytest.mark.parametrize(
    "fault",
    [
        {"rules": (rt.Expression("open <= total"),)},
        {"derived": {"total": rt.Expression("open + 1")}},
        {"one_hot": (("open", "total"),)},
    ],
)
def test_a_fault_that_was_already_there_is_not_held_against_an_edit(fault, access):
    rows = table(lambda r: r["debt"] > 4, debt=range(10), open=[0, 1], total=[0, 1])
    domain = domain_of(rows, changes={"debt": rt.Change()})
    model, domain = fitted(domain), replace(domain, schema=replace(domain.schema, **fault))
    faulty = flagged(model, domain, 300)[lambda r: ~domain.schema.valid(r)][:10]
    found = evade(model, domain, faulty, access=access, scale={"debt": 1}, queries=200)
    assert found.table["cost"].tolist() == (faulty["debt"] - 4).tolist() and len(faulty) == 10


def test_an_edit_may_not_add_a_fault():
    rows = table(lambda r: r["open"] < 3, open=range(6), total=[2])
    domain = domain_of(rows, changes={"open": rt.Change()})
    rules = (rt.Expression("open <= total"),)
    model, domain = fitted(domain), replace(domain, schema=replace(domain.schema, rules=rules))
    assert set(evade(model, domain, flagged(model, domain)).table["status"]) == {"safe"}


def needs_125(dtype="int64"):
    rows = table(lambda r: r["deposit"] < 50, deposit=range(101)).astype({"deposit": dtype})
    model = LogisticRegression().fit(rows[["deposit"]], rows["bad"])
    model.coef_[:], model.intercept_[:] = -1, 124.5 if dtype == "int64" else 199.5
    return rows, model


@pytest.mark.parametrize("high", [100_000, np.inf])
@pytest.mark.parametrize(("dtype", "needed"), [("int64", 125), ("int8", 200)])
def test_a_stated_limit_holds_beyond_the_data(dtype, needed, high):
    rows, model = needs_125(dtype)
    domain = domain_of(rows, changes={"deposit": rt.Change("up", high=high)})
    assert evade(model, domain, domain.test[:5]).examples["deposit"].tolist() == [needed] * 5


def test_a_stated_limit_holds_beyond_the_range_that_init_wrote(command, tmp_path):
    rows, model = needs_125()
    rows.assign(bad=rows["bad"].mask(rows.index % 5 == 0, 1)).to_csv("loans.csv", index=False)
    assert command("init", "loans.csv", "--target", "bad")[0] == 0
    with (tmp_path / "loans.toml").open("a") as description:
        description.write("[changes]\ndeposit = { high = 1000 }\n")
    domain = rt.domains.from_file(tmp_path / "loans.toml")
    assert evade(model, domain, domain.test[:5]).examples["deposit"].tolist() == [125] * 5


def test_a_derived_column_is_not_held_to_the_range_of_the_data(tmp_path):
    rows = table(lambda r: r["income"] < 9, income=range(1, 11), loan=[10])
    rows["loan"] = np.where(rows["income"] >= 9, 100, 10)
    rows.assign(ratio=rows["loan"] / rows["income"]).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.toml").write_text(
        '[file]\npath = "t.csv"\n[data]\ntarget = "bad"\n[changes]\nincome = {}\n'
        '[constraints]\nderived = { ratio = "loan / income" }'
    )
    domain = rt.domains.from_file(tmp_path / "t.toml")
    model = DecisionTreeClassifier().fit(rows[["income"]], rows["bad"])
    assert set(evade(model, domain, flagged(model, domain)).examples["income"]) == {9}


def test_float32_steps_are_proved_whatever_was_asked_before():
    rows = table(
        lambda r: (r["ratio"] > 0.15) | (r["late"] > 2), ratio=np.arange(10) / 10, late=range(8)
    )
    domain = domain_of(rows.astype({"ratio": "float32"}))
    model, statuses = fitted(domain), []
    for ratio in (0.1, 0.5, 0.1):
        one = pd.DataFrame({"ratio": np.float32([ratio]), "late": [5]})
        statuses += evade(model, domain, one, cost="l0", budget=1).table["status"].tolist()
    assert statuses == ["optimal", "safe", "optimal"]
    # A step of 0.1 costs 0.1, though float32 holds 0.2 as 0.20000000298.
    one = pd.DataFrame({"ratio": np.float32([0.2]), "late": [0]})
    assert evade(model, domain, one, scale={"ratio": 0.1}, budget=1).broken().all()


@pytest.mark.parametrize("dtype", ["int64", "Int64", "uint8", "bool", "object"])
def test_the_schema_decides_what_a_column_may_hold(dtype):
    rows = table(lambda r: r["utilisation"] > 0.55, utilisation=np.arange(1, 11) / 10)
    domain = domain_of(rows)
    found = evade(fitted(domain), domain, pd.DataFrame({"utilisation": [1]}, dtype=dtype))
    assert found.table["status"].tolist() == ["optimal"]
    assert found.examples["utilisation"].tolist() == [0.5]
