import io
import re
import sys
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import redtab as rt
from redtab.checks.redaction import Redactor
from redtab.core.exhibits import Table
from redtab.core.finding import Finding


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=200).round(2), "b": rng.integers(0, 50, 200)})
    table["c"] = rng.choice(["x", "y", "z"], 200)
    return table.assign(y=(2 * table["a"] + rng.normal(size=200) > 0).astype(int))


def by_a(rows):
    return 1 / (1 + np.exp(-2 * rows["a"].to_numpy(float)))


def domain_of(rows):
    return rt.domains.from_frames(rows[:140], rows[140:], target="y")


def test_a_terminal_gets_no_commands_and_nothing_it_cannot_encode(command, rows, monkeypatch):
    rows.to_csv("rows.csv", index=False)
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        assert command("init", "rows.csv", "--target", "y", "--out", "é\x9b2J.toml")[0] == 0
    terminal.flush()
    assert rb"Wrote \xe9\x9b2J.toml" in terminal.buffer.getvalue()
    status, _, error = command("init", "\x1b[2J.csv", "--target", "y")
    assert status == 2 and r"\x1b[2J.csv" in error and "\x1b" not in error


@pytest.mark.parametrize(("backend", "names"), [("numpy_nullable", {}), ("pyarrow", {"b": 7})])
def test_victims_and_copies_take_nullable_gaps_and_mixed_names(rows, backend, names):
    rows = rows.assign(c=rows["c"].where(rows["b"] > 9), d=(rows["b"] > 25).where(rows["b"] < 45))
    awkward = rows.convert_dtypes(dtype_backend=backend).rename(columns=names)
    domains = domain_of(rows), domain_of(awkward)
    plain, got = (rt.models.scorer(rt.models.train("logistic", d), d)(d.test) for d in domains)
    assert got == pytest.approx(plain)
    score = rt.models.scorer(rt.models.train("logistic", domains[1]), domains[1])
    assert score(domains[1].test.dropna()) == pytest.approx(
        plain[domains[0].test.notna().all(axis=1)]
    )
    copy = rt.attacks.extract(by_a, domains[1], queries=100, kind="tree", pool=awkward)
    assert (copy.predict(awkward) == (by_a(rows) >= 0.5)).mean() > 0.9


def test_a_parquet_file_of_arrow_columns_is_described_like_any_other(command, rows, tmp_path):
    rows.convert_dtypes(dtype_backend="pyarrow").to_parquet("rows.parquet")
    assert command("init", "rows.parquet", "--target", "y")[0] == 0
    assert rt.domains.from_file(tmp_path / "rows.toml").features == ["a", "b", "c"]


def test_a_report_withholds_names_that_recur_on_a_few_rows(rows):
    def by_name(rows):
        return np.where(rows["name"].str[-1] < "5", 0.9, 0.1)

    rows = rows[["c"]].assign(name=[f"Customer {n % 60}" for n in range(200)])
    domain = domain_of(rows.assign(y=(by_name(rows) > 0.5).astype(int)))
    report = rt.audit(by_name, domain, quick=True, checks=["ice-search"])
    assert ("name", "(withheld)", "(withheld)") in {
        r[1:4] for r in report["ice-search"].evidence[0].rows
    }
    assert b"Customer" not in report.to_json()
    trigger = rt.Trigger({"name": "Customer 12", "c": "x"})
    assert Redactor(domain).trigger(trigger) == "name = (withheld) and c = x"


def test_a_models_error_message_stays_out_of_the_report(rows, caplog):
    def fussy(asked):
        if not asked["a"].isin(rows["a"]).all():
            raise ValueError("Cannot score Customer 12")
        return by_a(asked)

    report = rt.audit(fussy, domain_of(rows), quick=True, checks=["ice-search"])
    assert "raised ValueError" in report["ice-search"].summary
    assert b"Customer" not in report.to_json() and "Customer 12" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: rt.audit(by_a, rows), "must be a Domain"),
        (lambda rows: rt.attacks.extract(by_a, rows), "must be a Domain"),
        (lambda rows: rt.attacks.evade(by_a, rows, rows), "must be a Domain"),
        (lambda rows: rt.attacks.evade(by_a, domain_of(rows), rows[[*"aabc"]]), "two columns"),
        (lambda rows: rt.attacks.ice(by_a, rows[[*"aab"]], "a"), "two columns"),
        (lambda rows: rt.attacks.ice(by_a, rows.to_numpy(), 0), "must be a DataFrame"),
        (lambda rows: rt.attacks.ice(by_a, rows, "a", grid=["high"]), "takes only float64"),
    ],
)
def test_the_wrong_kind_of_argument_gets_one_line(rows, call, message):
    with pytest.raises(rt.InputError, match=message):
        call(rows)


def test_a_record_with_a_ragged_table_is_called_damaged(command, rows, tmp_path):
    report = rt.audit(by_a, domain_of(rows), checks=[])
    ragged = Finding("x", "X", "found", "", 0, evidence=(Table("T", ("a", "b"), ((1, 2), (1,))),))
    (tmp_path / "edited.json").write_bytes(replace(report, findings=(ragged,)).to_json())
    status, _, error = command("report", "edited.json")
    assert status == 2 and "is damaged" in error and not (tmp_path / "redtab-audit").exists()


def test_a_failed_copys_error_message_stays_out_of_the_report(rows):
    class Fussy(LogisticRegression):
        def fit(self, *_):
            raise ValueError("Cannot learn Customer 12")

    rows = rows.drop(columns="c")
    model = LogisticRegression.fit(Fussy(), rows[["a", "b"]], rows["y"])
    report = rt.audit(model, domain_of(rows), quick=True, checks=["label-flip"])
    assert "raised ValueError" in report["label-flip"].summary
    assert b"Customer" not in report.to_json()


def test_a_report_withholds_numbers_that_name_rows(rows):
    def by_account(rows):
        return np.where(rows["account_id"] < 7_700_100, 0.9, 0.1)

    rows = rows[["c"]].assign(account_id=7_700_000 + np.random.default_rng(0).permutation(200))
    domain = domain_of(rows.assign(y=(by_account(rows) > 0.5).astype(int)))
    report = rt.audit(by_account, domain, quick=True, checks=["ice-search", "backdoor"])
    assert "account_id = about 7700000" in " ".join(report["backdoor"].notes)
    assert report["ice-search"].evidence[0].rows[0][1:4] == ("account_id", 7_700_000, 7_700_000)
    assert not re.search(r"\b7700(?!000)\d{3}\b", report.to_json().decode())


@pytest.mark.parametrize(
    "call",
    [
        lambda model, domain: rt.attacks.evade(model, domain, domain.test[:5], access="label"),
        lambda model, domain: rt.attacks.evade(model, domain, domain.test[:5], queries=20),
        lambda model, domain: rt.attacks.ice(model, domain.test, "a"),
        lambda model, domain: rt.attacks.fidelity_curve(model, domain, [30]),
        lambda model, domain: rt.attacks.trigger_success(model, domain, rt.Trigger({"b": 3})),
        lambda model, domain: rt.models.assess(model, domain),
    ],
)
def test_a_model_that_answers_at_random_is_refused(rows, call):
    rng = np.random.default_rng(0)
    with pytest.raises(rt.ModelError, match="different scores each time"):
        call(lambda asked: rng.random(len(asked)), domain_of(rows))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rows: np.where(rows["a"] > 0, 0.9, np.nan), "NaN"),
        (lambda rows: 100 * by_a(rows), "from 0 to 1"),
        (lambda rows: np.column_stack([by_a(rows), by_a(rows)]), "add up to 1"),
    ],
)
def test_the_judge_checks_its_model(rows, model, message):
    with pytest.raises(rt.ModelError, match=message):
        rt.judge(model, domain_of(rows), rows.assign(a=1.0), rows.assign(a=-1.0))


@pytest.mark.parametrize("stored", [lambda a: a.astype(object), lambda a: a.map(Decimal)])
def test_amounts_stored_as_objects_are_amounts(rows, stored):
    domain = domain_of(rows.assign(a=stored(rows["a"]), b=rows["b"].astype(object)))
    assert domain.schema["a"] == domain_of(rows).schema["a"]
    assert domain.schema["b"].kind == "category" and len(domain.notes) == 2


def test_numbers_and_text_in_one_column_are_named(rows):
    with pytest.raises(rt.InputError, match="'b' holds numbers in one of the frames"):
        rt.domains.from_frames(rows, rows.astype({"b": str}), target="y")
    mixed = domain_of(rows.assign(c=[1, "x"] * 100))
    with pytest.raises(rt.InputError, match="'c' mixes numbers and text"):
        rt.models.train("logistic", mixed)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("victim", ["xgboost", "logistic"])
def test_a_number_past_single_precision_is_a_code(rows, victim):
    rows.loc[::20, "a"] = 1.7e308
    domain = domain_of(rows)
    assert domain.schema["a"].special == (1.7e308,) and domain.schema["a"].high < 4
    model = rt.models.train(victim, domain)
    assert rt.attacks.evade(model, domain, domain.test[:21], queries=50).broken().any()
    assert rt.attacks.extract(model, domain, queries=50).predict(domain.test).any()
    with pytest.raises(rt.InputError, match="Rescale"):
        domain_of(rows.assign(a=1e300 * rows["b"]))


@pytest.mark.filterwarnings("error")
def test_rows_with_an_infinity_or_a_sparse_column_are_attacked(rows):
    domain = domain_of(rows)
    odd = domain.test[:5].assign(a=np.inf).astype({"b": pd.SparseDtype(int, 0)})
    found = rt.attacks.evade(lambda r: (r["b"] > 25) * 1.0, domain, odd, queries=50)
    assert found.broken().all() and np.isinf(found.examples["a"]).all()
    assert found.examples.dtypes.equals(odd.dtypes)


def test_a_victim_knows_its_numbered_columns(rows):
    numbered = rows.set_axis([5, 6, 7, "y"], axis=1)
    named, got = (
        rt.attacks.ice(rt.models.train("xgboost", domain_of(table)), table, table.columns[0])
        for table in (rows, numbered)
    )
    assert np.array_equal(named, got)


def test_the_search_for_settings_takes_nullable_text(rows):
    gappy = rows.assign(c=rows["c"].where(rows["b"] > 9))
    plain, got = (
        rt.models.random_search(domain_of(table), models=1).trials
        for table in (gappy, gappy.convert_dtypes())
    )
    assert got.equals(plain)


def test_a_column_of_bytes_is_set_aside(rows, tmp_path):
    rows.assign(digest=[b"\xff\xfe", b"\x80"] * 100).to_parquet(tmp_path / "t.parquet")
    assert rt.domains.from_file(tmp_path / "t.parquet", target="y").features == ["a", "b", "c"]


def test_places_that_cannot_be_written_or_named_are_refused_first(command, rows, tmp_path):
    rows.to_csv("rows.csv", index=False)
    status, _, error = command("init", "rows.csv", "--target", "y", "--out", "rows.csv/a.toml")
    assert status == 2 and "not a writable folder" in error
    status, _, error = command("audit", "pr\udceats.csv", "--target", "y")
    assert status == 2 and "Rename it" in error
