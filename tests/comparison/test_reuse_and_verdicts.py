"""A line of a comparison claims no more than its trials show, stored or fresh."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import redtab as rt

BARE = {"defenses": [], "seeds": 1, "quick": True, "jobs": 1}
EVASION = rt.checks.all_checks()["evasion"]


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr(rt.Comparison, "page", lambda self: "")


def case(change):
    """A tree that passes a row only if `a` is above 150, and rows whose `a` is at most 100."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.integers(0, 101, 400), "b": rng.random(400).round(3)})
    rows["bad"] = (rows["b"] > 0.5).astype(int)
    seen = pd.concat([rows, rows.assign(a=200, bad=0)])
    model = DecisionTreeClassifier(random_state=0).fit(seen[["a", "b"]], seen["bad"])
    return model, rt.domains.from_frames(
        rows[:300], rows[300:], target="bad", changes={"a": change}
    )


def test_safe_within_stated_limits_is_not_reused_where_none_are_stated(tmp_path):
    def status(change):
        model, domain = case(change)
        table = rt.compare(domain, victims={"m": model}, attacks="evasion", out=tmp_path, **BARE)
        return set(table.table["status"])

    inferred = case(rt.Change())[1].threat.changes["a"]
    assert status(rt.Change(low=inferred.low, high=inferred.high)) == {"safe"}
    assert status(rt.Change()) == {"not found"}


def test_not_knowing_the_members_is_not_reused_once_they_are_known(tmp_path):
    model, domain = case(rt.Change())
    options = {"victims": {"m": model}, "attacks": "membership", "out": tmp_path, **BARE}
    unknown, known = (
        rt.compare(replace(domain, split=split), **options).table["message"][0]
        for split in ("random", "given")
    )
    assert "not known which rows" in unknown and "not known which rows" not in known


def unchanged(rows):
    return rows


def test_a_model_that_holds_a_users_code_is_worked_out_afresh(tmp_path):
    tree, domain = case(rt.Change())
    model = make_pipeline(FunctionTransformer(unchanged), tree)
    model.fit(domain.train[domain.features], domain.train["bad"])
    options = {"victims": {"m": model}, "attacks": "evasion", "out": tmp_path, **BARE}
    assert [rt.compare(domain, **options).reused for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(("at_most", "status"), [(None, "not found"), (0.9, "inconclusive")])
def test_every_seed_counts_towards_the_status_of_a_check_with_no_dose(at_most, status):
    def run(context):
        none, first = rt.rate([False] * 50), context.seed == 0
        doubt = None if first else at_most
        return rt.checks.Outcome("", "", none, "", none, none, proved_safe=first, at_most=doubt)

    model, domain = case(rt.Change())
    options = BARE | {"seeds": 2, "attacks": [replace(EVASION, run=run, doses=())]}
    assert rt.compare(domain, victims={"m": model}, **options).table["status"][0] == status


def test_a_defense_earns_nothing_by_making_a_search_run_out_of_time():
    def trial(context, _):
        bare = context.defense == "none"
        return rt.checks.Trial([bare] * 50, [False] * 50, unfinished=0 if bare else 50)

    model, domain = case(rt.Change())
    check = replace(EVASION, trial=trial, kinds=("black-box evasion",), doses=(1,))
    options = BARE | {"defenses": "decisions-only", "attacks": [check]}
    comparison = rt.compare(domain, victims={"m": model}, **options)
    assert comparison.table["status"].tolist() == ["found", "inconclusive"]
    assert comparison.best_defenses()[-1] == "decisions-only has no clear benefit anywhere."
