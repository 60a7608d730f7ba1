from functools import partial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier

import redtab as rt

RAISE_INCOME = {"income": rt.Change("up")}


@pytest.mark.parametrize("positive", [1, 0])
@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1),
        LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1),
        HistGradientBoostingClassifier(max_iter=10),
        make_pipeline(FunctionTransformer(np.negative), RandomForestClassifier(5, random_state=0)),
    ],
)
def test_constraints_against_the_threat_make_every_flagged_row_safe(
    loans, split, fit, model, positive
):
    table = loans.assign(bad=(loans["bad"] == positive).astype(int))
    if not hasattr(model, "steps"):
        table["kind"] = pd.Categorical(loans.index % 3)
    domain = split(table, changes=RAISE_INCOME, positive=positive)
    hardened = rt.defenses.monotone_constraints(fit(model, domain), domain, "threat")
    for candidate, safe in [(model, False), (hardened, True)]:
        rows = domain.test[rt.models.assess(candidate, domain).flagged]
        assert rt.attacks.evade(candidate, domain, rows, seconds=60).proved_safe().all() == safe
    assert rt.models.assess(hardened, domain).auc > 0.7


def test_constraints_with_the_data_follow_the_correlation(loans, split):
    domain = split(loans)
    model = rt.defenses.monotone_constraints("xgboost", domain, "data")
    for column, sign in {"income": -1, "ratio": 1}.items():
        steps = sign * np.diff(rt.attacks.ice(model, domain.test[domain.features], column))
        assert steps.min() >= 0 and steps.max() > 0


def steps_of(model, domain, column):
    return np.diff(rt.attacks.ice(model, domain.test[domain.features], column))


def test_by_default_no_direction_contradicts_the_data(loans, split):
    domain = split(loans, changes={"income": rt.Change("up"), "ratio": rt.Change("down")})
    model = rt.defenses.monotone_constraints("xgboost", domain)
    for column, sign in {"income": -1, "ratio": 1}.items():
        steps = sign * steps_of(model, domain, column)
        assert steps.min() >= 0 and steps.max() > 0


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(n_estimators=20, monotone_constraints="(-1,1)"),
        XGBClassifier(n_estimators=20, monotone_constraints={"ratio": 1, "income": -1}),
        LGBMClassifier(n_estimators=20, verbose=-1, mc=[-1, 1]),
        HistGradientBoostingClassifier(max_iter=20, monotonic_cst={"ratio": 1, "income": -1}),
        RandomForestClassifier(5, monotonic_cst=[-1, 1]),
    ],
)
def test_the_owners_constraints_stay_unless_they_are_named(loans, split, fit, model):
    domain = split(loans, changes=RAISE_INCOME)
    for directions, income in (("threat", -1), ("data", -1), ({"income": 1}, 1)):
        hardened = rt.defenses.monotone_constraints(fit(model, domain), domain, directions)
        assert (income * steps_of(hardened, domain, "income")).min() >= -1e-12
        assert steps_of(hardened, domain, "ratio").min() >= -1e-12
        assert (steps_of(hardened, domain, "income").min() < -1e-3) == (income < 0)


def test_unusable_constraints_are_refused(loans, split):
    with pytest.raises(rt.NotApplicable, match="monotone"):
        rt.defenses.monotone_constraints("logistic", split(loans))
    with pytest.raises(rt.InputError, match="direction"):
        rt.defenses.monotone_constraints("xgboost", split(loans), {"income": 2})


def test_retraining_resists_a_fresh_attack_and_shows_its_price():
    domain = rt.domains.load("flows", simulated=True).sample(8000, 8000)
    attack = partial(rt.attacks.evade, budget=3, seconds=60)
    plain = rt.models.train("xgboost", domain)
    hardened = rt.defenses.adversarial_retraining(plain, domain, attack, rounds=4, count=300)
    table = rt.defenses.compare_hardening({"plain": plain, "hardened": hardened}, domain, attack)
    assert table.loc["hardened", "saved"].above_zero and table.loc["plain", "saved"].value == 0
    aucs = [rt.models.assess(model, domain).auc for model in (plain, hardened)]
    assert table["AUC change"].tolist() == [0, aucs[1] - aucs[0]] and len(domain.train) == 8000


def findings(model, domain):
    report = rt.audit(model, domain, quick=True, checks=["evasion", "evasion-by-queries"])
    return {finding.check: finding for finding in report.findings}


def test_the_audit_finds_evasion_and_proves_its_absence(loans, split):
    domain = split(loans)
    for finding in findings(rt.models.train("xgboost", domain), domain).values():
        assert finding.status == "found" and finding.estimate.value > finding.control.value
    domain = split(loans, changes=RAISE_INCOME)
    hardened = findings(rt.defenses.monotone_constraints("xgboost", domain, "threat"), domain)
    assert hardened["evasion"].status == "safe"
    assert hardened["evasion-by-queries"].status == "not found"


def test_the_audit_claims_nothing_on_a_noise_label(loans, split):
    domain = split(loans.assign(bad=np.random.default_rng(1).integers(0, 2, 500)))
    for finding in findings(rt.models.train("xgboost", domain), domain).values():
        assert finding.status == "not applicable"


@pytest.mark.parametrize("cost", ["l1", "linf", "l0"])
def test_a_random_change_is_allowed_and_within_its_budget(loans, split, cost):
    domain = split(loans, changes={"income": rt.Change("up"), "ratio": rt.Change("down")})
    rows, scale = domain.test, {"income": 1000, "ratio": 0.1}
    moves = rt.attacks.change_at_random(domain, rows, budget=1, cost=cost, scale=scale) - rows
    assert (moves["income"] >= 0).all() and (moves["ratio"] <= 0).all()
    sizes = (moves[list(scale)] / pd.Series(scale)).abs()
    spent = {"l1": sizes.sum(axis=1), "linf": sizes.max(axis=1), "l0": (sizes > 0).sum(axis=1)}[
        cost
    ]
    assert spent.max() <= 1 + 1e-9 and spent.median() > 0.9


def rare_positives():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame(rng.normal(size=(9000, 3)).round(2), columns=list("abc"))
    rows["y"] = (1.2 * rows["a"] + 0.8 * rows["b"] + rng.logistic(size=9000) > 5.5).astype(int)
    return rt.domains.from_frames(rows[:6000], rows[6000:], target="y", positive=1)


@pytest.mark.parametrize(
    ("model", "weight"),
    [
        (XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1), 200),
        (XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1, scale_pos_weight=10), 10),
        (XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1, scale_pos_weight=100), 1),
        (LGBMClassifier(n_estimators=20, num_leaves=4, verbose=-1, n_jobs=1), 80),
        (RandomForestClassifier(10, max_depth=3, random_state=0), 100),
    ],
)
def test_a_hardened_copy_flags_about_as_many_rows_as_a_weighted_model(model, weight):
    domain = rare_positives()
    rows, labels = domain.train[domain.features], domain.train["y"]
    model.fit(rows, labels, sample_weight=np.where(labels, weight, 1))
    wanted = model.predict(domain.test[domain.features]).sum()
    attack = partial(rt.attacks.evade, budget=0.2)
    for hardened in (
        rt.defenses.monotone_constraints(model, domain),
        rt.defenses.adversarial_retraining(model, domain, attack, rounds=1, count=5),
    ):
        flagged = hardened.predict(domain.test[domain.features]).sum()
        assert wanted > 200 and 2 / 3 < flagged / wanted < 3 / 2
