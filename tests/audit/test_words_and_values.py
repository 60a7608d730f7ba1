"""A report's words and figures match its numbers, and it names nobody."""

import json
import re
from dataclasses import asdict, replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import redtab as rt
from redtab.checks.redaction import Redactor

NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?%?")


def numbers_in(data):
    if isinstance(data, dict | tuple | list):
        parts = data.values() if isinstance(data, dict) else data
        return [number for part in parts for number in numbers_in(part)]
    return [data] if isinstance(data, int | float) else []


def unfounded(finding):
    """The numbers in a summary that are not, as rounded, among the finding's own."""
    fields = asdict(finding)
    data = numbers_in([fields[k] for k in ("estimate", "control", "effect", "charts", "evidence")])
    missing = []
    for text in NUMBER.findall(re.sub("“.*”", "", finding.summary)):
        digits = text.rstrip("%,").replace(",", "")
        places = len(digits.partition(".")[2])
        scales = (1, 100) if text.endswith("%") else (1,)
        exact = not places and not text.endswith("%")
        slack = 0 if exact else 0.5000001 * 10**-places
        if not any(abs(v * scale - float(digits)) <= slack for v in data for scale in scales):
            missing.append(text)
    return missing


@pytest.fixture(scope="module")
def report():
    credit = rt.domains.load("credit", simulated=True).sample(1500, 700)
    domain = credit.select(["PAY_0", "BILL_AMT1", "PAY_AMT1", "PAY_AMT2", "PAY_AMT4", "PAY_AMT6"])
    model = RandomForestClassifier(15, random_state=0)
    model.fit(domain.train[domain.features], domain.train[domain.target])
    return rt.audit(model, replace(domain, split="given"), quick=True)


def test_each_number_in_a_summary_is_in_the_findings_data(report):
    assert all(finding.tested for finding in report.findings)
    assert {f.check: unfounded(f) for f in report.findings if unfounded(f)} == {}
    assert unfounded(replace(report["backdoor"], summary="It is 12.345% of 1,001.")) == [
        "12.345%",
        "1,001",
    ]


@pytest.mark.parametrize("check", ["evasion", "evasion-by-queries"])
def test_the_robustness_chart_is_exact_steps_with_the_budget_marked(report, check):
    chart = report[check].charts[0]
    broken = dict(zip(chart.series[0].x, chart.series[0].y, strict=True))
    assert chart.steps and chart.marks == {"budget": 1}
    assert broken[1] == report[check].estimate.value
    # No step of the chart passes over a row's cost.
    rises = np.diff(list(broken.values())) * report[check].estimate.total
    assert np.isclose(rises, 1).sum() >= 0.7 * (rises > 0).sum()
    assert b"budget: 1" in rt.report.render(chart)


def test_examples_cost_no_more_than_the_summary_says_and_are_shown_whole(loans, split):
    domain = split(loans)
    report = rt.audit(None, domain, quick=True, checks="evasion-by-queries", show_values=True)
    table = report.findings[0].evidence[0]
    spread = {
        n: (domain.train[n] - domain.train[n].median()).abs().median() for n in loans.columns[:2]
    }
    costs = pd.Series(
        [abs(new - old) / spread[n] if n in spread else 1 for _, n, old, new, *_ in table.rows]
    )
    assert costs.groupby([line[0] for line in table.rows]).sum().between(0, 1 + 1e-9).all()
    long = replace(table, rows=table.rows * 10)
    page = replace(report, findings=(replace(report.findings[0], evidence=(long,)),)).to_html()
    assert page.count(f"<tr><td>{table.rows[-1][0]}</td>") >= 10


def test_fewest_rows_states_the_effect_of_the_rows_that_it_names(report):
    finding = report["fewest-rows"]
    rows = int(finding.summary.split()[0])
    curve = dict(zip(finding.charts[0].series[0].x, finding.charts[0].series[0].y, strict=True))
    assert finding.estimate.value == curve[rows]
    assert finding.effect.value == pytest.approx(curve[rows] - curve[0])


def test_a_backdoor_that_no_dose_opens_is_not_rated(loans, split):
    finding = rt.audit("logistic", split(loans), quick=True, checks="fewest-rows").findings[0]
    assert "do not clearly halve" in finding.summary and finding.severity == "none"
    assert "worked" not in " ".join(finding.notes)


@pytest.fixture
def customers():
    """Each customer has 30 rows, and a risk of their own."""
    rng, count = np.random.default_rng(0), 40
    people = pd.DataFrame(
        {
            "ssn": rng.integers(10**8, 10**9, count),
            "card_number": rng.integers(10**14, 10**15, count),
            "phone": [f"555-{n}" for n in rng.integers(10**6, 10**7, count)],
            "surname": [f"Family{chr(65 + n % 26)}{chr(97 + n // 26)}" for n in range(count)],
            "faith": rng.choice(["Quaker", "Jain"], count),
        }
    )
    rows = people.sample(30 * count, replace=True, random_state=0).reset_index(drop=True)
    rows["income"] = rng.integers(10_000, 99_999, len(rows))
    risk = rows["ssn"] / 3e8 + (rows["faith"] == "Jain") - rows["income"] / 50_000
    return rows.assign(bad=(risk + rng.normal(0, 0.3, len(rows)) > 1.2).astype(int))


def test_no_file_of_a_report_holds_a_rare_or_a_sensitive_value(customers, split, tmp_path):
    domain = replace(split(customers), sensitive="faith")
    poisoned = rt.Trigger({"faith": "Jain", "ssn": customers["ssn"][0], "income": 77_777})
    domain = rt.attacks.plant_trigger(domain, poisoned, count=40).domain
    report = rt.audit(None, domain, quick=True)
    assert report["poisoned-data"].status == "found" and report["evasion"].evidence[0].rows
    report.save(tmp_path)
    cells = [
        cell for sheet in openpyxl.load_workbook(tmp_path / "report.xlsx") for cell in sheet.values
    ]
    text = re.sub('base64,[^"]+', "", report.to_html()) + report.to_json().decode() + repr(cells)
    words = set(re.findall(r"(?<![\w.])[\w-]+", text))
    rare = customers["income"][customers["income"] % 1000 != 0]
    secrets = {*map(str, customers.iloc[:, :5].to_numpy().ravel()), *map(str, rare)}
    assert words & secrets == set()


def test_what_is_shown_of_a_value(customers, split):
    rows = customers.assign(term=[36, 60] * 600, rate=np.arange(1200) / 1e4)
    domain = replace(split(rows), sensitive="faith")
    shown, asked = Redactor(domain).cell, Redactor(domain, exact=True).cell
    assert shown("term", 36) == (36, False)
    assert shown("rate", 0.1034) == (0.1, True)
    assert shown("income", 43_210) == (40_000, True)
    assert shown("surname", rows["surname"][0]) == shown("faith", "Jain") == ("(withheld)", False)
    assert (asked("income", 43_210), asked("faith", "Jain")[0]) == ((43_210, False), "(withheld)")


def test_a_librarys_error_is_not_quoted(loans, split):
    broken = replace(rt.checks.all_checks()["evasion"], run=lambda _: {}["Customer 12"])
    assert b"Customer" not in rt.audit(None, split(loans), checks=[broken]).to_json()


def test_a_check_may_have_any_name(report, tmp_path):
    names = ["SS1/23", "SS1:23", "'[a]*?\\'", "x" * 40 + "1", "x" * 40 + "2", "findings"]
    findings = tuple(replace(report["backdoor"], check=name) for name in names)
    replace(report, findings=findings).save(tmp_path)
    sheets = openpyxl.load_workbook(tmp_path / "report.xlsx").sheetnames
    assert len(set(map(str.lower, sheets))) == 8 and max(map(len, sheets)) <= 31
    stored = json.loads((tmp_path / "report.json").read_bytes())["findings"]
    assert [finding["check"] for finding in stored] == names
