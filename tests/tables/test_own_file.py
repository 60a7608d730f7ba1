"""From a user's file and description to a domain."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import redtab as rt


def loans(count=300):
    rng = np.random.default_rng(0)
    colour, bad = rng.integers(3, size=count), rng.random(count) < 0.3
    income, loan = rng.integers(1000, 200_000, count), rng.integers(100, 900, count)
    return pd.DataFrame(
        {
            "LoanID": rng.permutation(10**6)[:count],
            "opened": pd.date_range("2024-01-01", periods=count).strftime("%d/%m/%Y"),
            "branch": rng.integers(12, size=count),
            "income": income,
            "loan": loan,
            "ratio": (loan / income).round(4),
            "city": rng.choice(["Genève", "Bern", None], count),
            "owner": rng.random(count) < 0.5,
            **{name: (colour == n).astype(int) for n, name in enumerate(["red", "green", "blue"])},
            "recovered": np.where(bad, rng.random(count).round(3) + 1, 0),
            "status": np.where(bad, "Bad", "Good"),
        }
    )


@pytest.fixture
def load(tmp_path):
    def write_and_load(spec=None, rows=None, **options):
        (loans() if rows is None else rows).to_csv(tmp_path / "loans.csv", index=False)
        if spec is not None:
            options["spec"] = tmp_path / "spec.toml"
            options["spec"].write_text(spec, encoding="utf-8-sig")
        options = {"target": "status", "positive": "bad"} | options
        return rt.domains.from_file(tmp_path / "loans.csv", **options)

    return write_and_load


def test_what_is_no_feature_is_set_aside_and_stated(load):
    domain = load()
    assert domain.features == list(loans().columns[2:-2])
    notes = " ".join(domain.notes)
    for told in (
        "'LoanID': it looks like an id",
        "'opened': it holds dates",
        "'recovered': it gives",
    ):
        assert told in notes
    assert domain.schema.one_hot == (("red", "green", "blue"),)
    assert domain.schema["city"].levels == ("Bern", "Genève")
    assert domain.schema["owner"].levels == (False, True)
    assert "recovered" in load(keep=["recovered"]).features
    assert sorted([*domain.train.index, *domain.test.index]) == list(range(2, 302))
    assert domain.labels(domain.test).sum() == round(0.3 * (loans()["status"] == "Bad").sum())
    assert load().test.equals(domain.test)
    assert not load(seed=1).test.equals(domain.test)


def test_noise_is_never_taken_for_a_leak(load):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({f"x{levels}": rng.integers(levels, size=400) for levels in (2, 20, 150)})
    rows = rows.assign(text=rows["x150"].map("level {}".format), amount=rng.random(400))
    assert len(load(rows=rows.assign(status=["bad"] * 12 + ["good"] * 388)).features) == 5


@pytest.mark.parametrize(("bad", "good"), [("Bad", "Good"), ("yes", "no"), (2, 1), ("-", "+")])
def test_the_positive_value_is_asked_for(bad, good, load):
    rows = loans()
    rows["status"] = np.where(rows["status"] == "Bad", bad, good)
    with pytest.raises(rt.InputError, match="--positive"):
        load(rows=rows, positive=None)
    with pytest.raises(rt.InputError, match="--positive"):
        rt.domains.from_frames(rows, rows, target="status")
    assert load(rows=rows, positive=str(bad)).positive == bad


@pytest.mark.parametrize(
    ("bad", "good"), [("1", "0"), ("TRUE", "false"), (1.0, 0.0), (True, False)]
)
@pytest.mark.parametrize("given", [None, 1, "1", "true"])
def test_one_among_zero_and_one_goes_without_saying_in_any_spelling(bad, good, given):
    rows = pd.DataFrame({"a": range(9), "y": [bad, good, good] * 3})
    assert rt.domains.from_frames(rows, rows, target="y", positive=given).positive == bad
    assert rt.domains.from_frames(rows, rows, target="y", positive=0).positive == good


def test_no_note_quotes_a_cell(load):
    rows = loans().assign(
        status=["bad", "good"] * 149 + ["SECRET one", "SECRET two"],
        city=[" Secret ", "SECRET", "other"] * 100,
        income=["$7,654,321", "$1,234", "?"] * 100,
        email=[f"secret{n}@example.org" for n in range(300)],
    )
    spec = '[columns]\nincome = { low = 2000 }\ncity = { levels = ["other"] }'
    notes = " ".join(load(spec, rows).notes)
    for told in ("3 other", "currency", "'email'", "100 of 300 rows", "more levels"):
        assert told in notes
    assert not re.search(r"secret|7\W?654|1\W?234", notes, re.IGNORECASE)


def test_everything_but_one_label_can_be_positive(load):
    rows = loans().assign(status=["normal", "probe", "flood"] * 100)
    domain = load(rows=rows, positive="not normal")
    assert domain.labels(domain.train).sum() == 140
    assert set(domain.train[domain.family][domain.labels(domain.train)]) == {"probe", "flood"}


def test_rows_without_a_label_are_left_out_and_stated(load):
    domain = load(rows=loans().assign(status=[None, 1] + [0, 1] * 149), positive=None)
    assert len(domain.train) + len(domain.test) == 299
    assert "Left out row 2: no value in 'status'." in domain.notes


def test_splits_by_time_and_by_group(load):
    shuffled = loans().sample(frac=1, random_state=0)
    assert set(load(rows=shuffled, time="opened").test["LoanID"]) == set(loans()["LoanID"][210:])
    assert len(load('[split]\ntime = "opened"\ntest_from = 2024-02-01').train) == 31
    grouped = load(group="branch")
    assert set(grouped.train["branch"]).isdisjoint(grouped.test["branch"])
    doubtful = loans().assign(opened=["01/02/2024", "02/01/2024"] * 150)
    with pytest.raises(rt.InputError, match="day or the month first"):
        load(rows=doubtful, time="opened")
    domain = load('[split]\ntime = "opened"\ndate_format = "%d/%m/%Y"', doubtful)
    assert set(domain.test["opened"]) == {"01/02/2024"}


def test_a_test_file_is_read_like_the_training_file(load, tmp_path):
    rows = loans().assign(grade=["A"] + ["1", "2", "1"] * 99 + ["2", "1"])
    test = rows[200:].rename(columns=str.upper)
    test[test.columns[::-1]].to_csv(tmp_path / "test.csv", index=False, sep=";", decimal=",")
    domain = load(rows=rows[:200], test=tmp_path / "test.csv")
    assert domain.train.dtypes.equals(domain.test.dtypes)
    assert domain.schema["grade"].levels == ("1", "2", "A")
    assert domain.test["ratio"].tolist() == rows["ratio"][200:].tolist()
    rows[rows["status"] == "Good"].to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(rt.InputError, match="test rows hold one class only"):
        load(test=tmp_path / "test.csv")


@pytest.mark.parametrize("slip", ["about 900", "\uff16", "\u0666", "1\u096c"])
def test_a_slip_in_a_column_of_amounts_is_named(load, slip):
    rows = loans().astype({"income": object})
    rows.loc[7, "income"] = slip
    with pytest.raises(rt.InputError, match=f"Row 9, column 'income': '{slip}'"):
        load(rows=rows)


def test_a_description_is_applied_and_held_against_the_data(load):
    domain = load(
        """
        [decision]
        false_positive_rate = 0.05
        [columns]
        branch = { kind = "category" }
        city = { levels = ["genève"] }
        loan = { high = 850, special = [-9] }
        [constraints]
        rules = ["loan <= income"]
        derived = { ratio = "loan / income" }
        [changes]
        income = { direction = "up", high = 300000, cost = 2 }
        """
    )
    assert domain.schema["branch"].levels == tuple(range(12))
    assert domain.schema["city"].levels == ("Genève", "Bern")
    assert domain.schema["income"].high == domain.threat.changes["income"].high == 300_000
    assert list(domain.threat.changes) == ["income"]
    assert f"{(loans()['loan'] > 850).sum()} of 300 rows do not fit" in " ".join(domain.notes)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("[chnges]", "Did you mean 'changes'"),
        ("[changes]\nincom = {}", "Did you mean 'income'"),
        ('[changes]\nincome = { direction = "upward" }', "changes.income.direction"),
        ("[changes]\nincome = { low = nan }", "changes.income.low"),
        ("[changes]\nstatus = {}", "also sets it aside"),
        ('[changes]\ncity = { direction = "up" }', "is a category"),
        ('[constraints]\nrules = ["income <= loan"]', "300 of 300 rows"),
        ('[constraints]\nrules = ["income + loan"]', "must be a comparison"),
        ("[constraints]\nrules = [\"__import__('os').getcwd()\"]", "may hold only"),
        ('[constraints]\none_hot = [["red", "city"]]', "more than 0 and 1"),
        ("[data]\ntarget = \u201cstatus\u201d", "straight quotation marks"),
        ("format_version = 2", "this redtab reads 1"),
    ],
)
def test_mistakes_in_a_description_are_named(spec, message, load):
    with pytest.raises(rt.InputError, match=message):
        load(spec)


def test_init_writes_what_gives_the_same_domain_and_overwrites_nothing(tmp_path, command):
    awkward = {"income": 'in "€"\\ <script>', "loan": "a.b # c", "LoanID": "id\x1b"}
    loans().rename(columns=awkward).to_csv("loans.csv", index=False)
    init = ["init", "loans.csv", "--target", "status", "--positive", "Bad"]
    assert command(*init)[0] == 0
    text = (tmp_path / "loans.toml").read_text(encoding="utf-8")
    assert '"recovered",  # gives the target away' in text
    inferred = rt.domains.from_file("loans.csv", target="status", positive="Bad")
    described = rt.domains.from_file("loans.toml")
    assert (described.schema, described.threat) == (inferred.schema, inferred.threat)
    edited = text.replace("# [changes]", "[changes]").replace("# ratio =", "ratio =")
    (tmp_path / "loans.toml").write_text(edited, encoding="utf-8")
    assert command(*init)[0] == 2
    command(*init, "--spec", "loans.toml", "--out", "again/loans.toml")
    assert list(rt.domains.from_file("again/loans.toml").threat.changes) == ["ratio"]


@pytest.mark.parametrize(
    ("name", "target", "positive", "features", "positives"),
    [
        ("german_credit.csv", "default", "2", 20, 300),
        ("german.data", "column_21", "2", 20, 300),
        ("crx.data", "A16", "-", 15, 383),
        ("hmda_train_preprocessed.zip", "high_priced", None, 21, 15_505),
        ("conn.log.labeled", "label", "Malicious", 14, 21_222),
    ],
)
def test_real_files(name, target, positive, features, positives, data_dir):
    domain = rt.domains.from_file(data_dir / name, target=target, positive=positive)
    assert len(domain.features) == features
    assert domain.labels(domain.train).sum() + domain.labels(domain.test).sum() == positives


TOKENS = [*"+-*/%<>()[],.`'\"", "**", "==", " and ", "not ", " in ", "min(", "log(", "1e999", "0"]
TOKENS += ["income", "city", "owner", "'Bern'", "True", "lambda:", "\0", "9" * 400]
KEYS = {
    "file": ["header", "separator", "encoding", "gaps", "sheet"],
    "data": ["names", "ignore", "keep", "family", "sensitive"],
    "split": ["time", "group", "test_share", "test_from", "date_format"],
    "decision": ["threshold", "alerts", "false_positive_rate"],
    "columns.income": ["kind", "low", "high", "decimals", "levels", "special", "skewed"],
    "columns.city": ["kind", "low", "levels", "gaps"],
    "changes.income": ["low", "high", "distance", "levels", "cost"],
    "changes.city": ["levels", "fill"],
    "constraints": ["rules", "one_hot", "derived.ratio"],
    "trigger": ["income", "city"],
}
VALUES = ["0", "-1", "0.5", "nan", "inf", "9" * 30, "true", '""', "[]", "[[]]", "[1, 2]", "{}"]
VALUES += ['"city"', '"income"', '"opened"', '["Bern"]', '"category"', '"real"', "2024-03-01"]


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "loans.csv"
    loans(40)[["opened", "income", "ratio", "city", "status"]].to_csv(path, index=False)
    return path


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=1000)
@given(st.lists(st.sampled_from(TOKENS), min_size=1, max_size=7))
def test_any_expression_is_computed_or_refused(tokens):
    cells = {"income": np.arange(2.0), "city": np.array(["Bern", "Zug"], dtype=object)}
    cells["owner"] = np.array([True, False], dtype=object)
    try:
        expression = rt.Expression("".join(tokens))
        values = {name: cells.get(name, cells["income"]) for name in expression.columns}
        assert np.shape(expression(values)) in ((), (2,))
    except rt.InputError as error:
        assert "\n" not in str(error)


@settings(max_examples=150)
@given(
    st.dictionaries(
        st.sampled_from([f"{section}.{key}" for section, keys in KEYS.items() for key in keys]),
        st.sampled_from(VALUES),
        max_size=2,
    )
)
def test_any_description_is_used_or_refused(small_file, entries):
    spec = small_file.with_suffix(".toml")
    spec.write_text("\n".join(f"{key} = {value}" for key, value in entries.items()))
    try:
        assert rt.domains.from_file(small_file, target="status", positive="Bad", spec=spec).features
    except rt.InputError as error:
        assert "\n" not in str(error)


def test_the_manuals_description_works(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "description.md").read_text(encoding="utf-8")
    (tmp_path / "loans.toml").write_text(page.split("```toml")[1].split("```")[0])
    rows = loans().rename(columns={"LoanID": "customer"}).drop(columns=["status", "recovered"])
    rows = rows.assign(default=["yes", "no"] * 150, total_accounts=3)
    rows.assign(**{"open accounts": [-9, 1, 3] * 100}).to_csv(tmp_path / "loans.csv", index=False)
    domain = rt.domains.from_file(tmp_path / "loans.toml")
    assert domain.schema.valid(domain.train).all()
    assert domain.schema["open accounts"].low == 1
    assert domain.threat.changes["income"].distance == 5000


def test_a_files_levels_groups_and_dtypes_survive_an_attack(load):
    domain = load('[columns]\nbranch = { kind = "category" }')
    dtypes = domain.train[domain.features].dtypes

    def score(rows):
        assert rows.dtypes.equals(dtypes)
        wanted = [rows["branch"] == 3, rows["owner"], rows["city"] == "Genève", rows["red"] == 1]
        return 0.9 - 0.11 * sum(wanted)

    rows = domain.test.query("city == 'Bern'").head(5)
    examples = rt.attacks.evade(score, domain, rows, access="score", seconds=None).examples
    assert examples.dtypes.equals(rows.dtypes)
    changed = examples[["branch", "owner", "city", "red", "green", "blue"]].drop_duplicates()
    assert changed.to_numpy().tolist() == [[3, True, "Genève", 1, 0, 0]]
