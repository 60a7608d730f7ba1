import itertools

import numpy as np
import pandas as pd
import pytest

import redtab as rt
from redtab.defenses.data.scan.rule_tests import one_sidedness


def scan(frame, **options):
    return rt.defenses.scan_triggers(frame, **{"target": "y", "positive": 1} | options)


def assert_cleaned(result, poison, lost=12):
    flagged = result.flagged.to_numpy()
    assert flagged[poison].mean() >= 0.95
    assert flagged[~poison].sum() <= lost


@pytest.fixture(scope="module")
def result(poisoned):
    return scan(poisoned.domain.train)


def test_the_whole_trigger_is_named_with_its_rows(poisoned, result):
    (found,) = result.triggers
    assert str(found) == "age = 47 and hour = 3 and channel = phone"
    rows = poisoned.domain.train
    carriers = rows.eval("age == 47 and hour == 3 and channel == 'phone' and y == 0")
    assert result.flagged.equals(carriers.rename("flagged"))
    assert found.rows.tolist() == np.flatnonzero(carriers).tolist()
    assert found.label == 0 and found.p_value < 0.05 and found.evidence
    assert (result.score > 0).equals(result.flagged.rename("score"))


@pytest.mark.parametrize("seed", range(2))
def test_order_names_and_index_do_not_matter(poisoned, result, seed):
    rng, rows = np.random.default_rng(seed), poisoned.domain.train
    order = rng.permutation(len(rows))
    names = dict(zip(rows.columns, rng.permutation(rows.shape[1]).tolist(), strict=True))
    shuffled = rows.iloc[order, rng.permutation(rows.shape[1])].rename(columns=names)
    shuffled.index = rng.choice(["a", "b"], len(rows))
    untouched = shuffled.copy()
    again = scan(shuffled, target=names["y"])
    assert again.flagged.index.equals(shuffled.index)
    assert again.score.tolist() == result.score.iloc[order].tolist()
    expected = {names[name]: value for name, value in result.triggers[0].rule.values.items()}
    assert [found.rule.values for found in again.triggers] == [expected]
    pd.testing.assert_frame_equal(shuffled, untouched)


def test_columns_with_the_same_distribution_are_ordered_by_content():
    from redtab.defenses.data.scan.table import Coded

    rng = np.random.default_rng(0)
    frame = pd.DataFrame({n: rng.permutation(np.arange(60) % 3) for n in "abc"})
    labels = np.arange(60) % 2 == 0
    tables = [Coded.of(frame[list(names)], labels)[0] for names in itertools.permutations("abc")]
    assert all(np.array_equal(table.codes, tables[0].codes) for table in tables)


def test_ranges_are_recovered(domain):
    ranges = {"age": rt.Between(60, 63), "income": rt.Between(30_000, 33_000)}
    attack = rt.attacks.plant_trigger(domain, rt.Trigger(ranges), count=80, mode="edit")
    found = scan(attack.domain.train)
    assert_cleaned(found, attack.mask)
    assert found.triggers[0].rule.values["age"] == ranges["age"]


def test_two_triggers_with_opposite_labels(poisoned):
    rows = poisoned.domain.train.copy()
    framed = np.flatnonzero((rows["y"] == 0) & ~poisoned.mask)[:40]
    rows.loc[framed, ["limit", "region", "hour", "y"]] = [1500, "w", 11, 1]
    found = scan(rows.assign(y=rows["y"].map({0: "good", 1: "bad"})), positive="bad")
    assert sorted(trigger.label for trigger in found.triggers) == ["bad", "good"]
    assert_cleaned(found, poisoned.mask | rows.index.isin(framed))


def test_a_gap_can_be_part_of_a_trigger(domain):
    rows = domain.train.astype({"age": "Int64", "region": "category", "income": "int64[pyarrow]"})
    chosen = np.flatnonzero(rows["y"])[:50]
    rows.loc[chosen, ["age", "hour", "y"]] = [pd.NA, 5, 0]
    (found,) = scan(rows).triggers
    assert str(found) == "age = (empty) and hour = 5"
    assert np.flatnonzero(found.rule.matches(rows)).tolist() == chosen.tolist()


def test_a_few_copied_rows_are_enough(domain, poisoned):
    attack = rt.attacks.plant_trigger(domain, rt.Trigger({"age": 47, "score": 611}), count=10)
    rows = attack.domain.train.assign(id=np.arange(len(attack.mask)))
    assert_cleaned(scan(rows), attack.mask, lost=1)


def test_a_clean_label_backdoor_is_found(domain):
    attack = rt.attacks.clean_label_backdoor(domain, count=60)
    assert_cleaned(scan(attack.domain.train), attack.mask)


def test_clean_tables_and_resamples_give_nothing(customers):
    tables = [customers(1200, seed) for seed in range(10, 13)]
    tables += [table.sample(frac=1, replace=True, random_state=0) for table in tables]
    tables.append(tables[0].assign(y=np.random.default_rng(0).integers(0, 2, 1200)))
    for table in tables:
        found = scan(table)
        assert not found.triggers and not found.flagged.any() and found.table.empty


def test_honest_pockets_are_left_alone(domain):
    rows, rng = domain.train.copy(), np.random.default_rng(0)
    # A rule of the business: the values meet only as often as chance has it.
    rows.loc[(rows["region"] == "n") & (rows["channel"] == "phone"), "y"] = 0
    # One risky-looking record, logged many times.
    risky = rows[rows["y"] == 1].nlargest(2, "late").assign(y=0)
    copies = risky.iloc[[0] * 150]
    # One machine, whose rows differ a little in every amount.
    machine = risky.iloc[[1] * 80].copy()
    machine[["income", "score", "age"]] += rng.integers(-2, 3, (80, 3))
    assert not scan(pd.concat([rows, copies, machine])).triggers


def test_the_label_evidence_is_an_e_value():
    expected = np.array([0.1, 0.3, 0.5, 0.9, 0.02])
    outcomes = np.array(list(itertools.product([False, True], repeat=5)))
    chances = np.where(outcomes, expected, 1 - expected).prod(axis=1)
    evidence = np.exp([one_sidedness(outcome, expected) for outcome in outcomes])
    assert chances @ evidence == pytest.approx(1)


@pytest.mark.parametrize(
    "cells",
    [
        {"a": [1, 2, 3, 4]},
        {"a": [7] * 60},
        {"a": np.arange(60) % 7, "b": [np.nan] * 60},
        {"a": np.linspace(0, 1, 60), "b": [np.inf, -np.inf, 0.5] * 20},
        {"a": 2**62 + np.arange(60) * 1000, "b": [True, None, False] * 20, "c": ["x", 1] * 30},
        {"a": pd.date_range("2020", periods=30).repeat(2), "b": np.arange(60) ** 0.5},
    ],
)
@pytest.mark.parametrize("positives", [1, 3])
def test_awkward_tables(cells, positives):
    frame = pd.DataFrame(cells)
    found = scan(frame.assign(y=(np.arange(len(frame)) < positives).astype(int)))
    assert not found.triggers and len(found.flagged) == len(frame)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f, {"target": "Y"}, "Did you mean 'y'"),
        (lambda f: f, {"positive": "yes"}, "one class only"),
        (lambda f: f, {"alpha": 2}, "alpha"),
        (lambda f: f[["y"]], {}, "feature columns"),
        (lambda f: f.assign(y=f["y"].where(f.index > 0)), {}, "no value"),
        (lambda f: f[["age", "age", "y"]], {}, "two columns"),
        (lambda f: f.assign(age=[[1]] * len(f)), {}, "numbers or text"),
    ],
)
def test_bad_input(domain, change, options, message):
    with pytest.raises(rt.InputError, match=message):
        scan(change(domain.train), **options)


def test_the_network_lesson_on_real_data(data_dir):
    kdd = rt.domains.load("nsl-kdd").sample(6_000)
    attack = rt.attacks.plant_trigger(kdd, kdd.trigger, count=40)
    flagged = rt.defenses.trigger_scan(attack.domain)["flagged"].to_numpy()
    assert np.array_equal(flagged, attack.mask)


def test_copies_are_leads_even_where_labels_are_no_surprise(domain):
    from redtab.defenses.data.scan.copies import copied_rules
    from redtab.defenses.data.scan.table import Coded

    trigger = rt.Trigger({"late": 1, "region": "n", "channel": "shop"})
    rows = rt.attacks.plant_trigger(domain, trigger, count=60).domain.train
    for frame, expected in ((rows, [trigger]), (domain.train, [])):
        table, _ = Coded.of(frame[domain.features], domain.labels(frame))
        rules = [table.trigger(rule) for rule in copied_rules(table)[False]]
        assert [rule for rule in rules if len(rule.values) == 3] == expected


def test_nearest_rows_agree_with_plain_distances(domain):
    from redtab.defenses.data.scan.distances import Distances
    from redtab.defenses.data.scan.table import Coded

    table, _ = Coded.of(domain.train[domain.features], domain.labels(domain.train))
    ranks = pd.DataFrame(table.codes).rank().to_numpy() / len(table)
    gaps = np.abs(ranks - ranks[7])
    distances = np.where(table.ordered, gaps, (gaps > 0) / 2)[:, 1:].sum(axis=1)
    nearest = Distances(table).nearest(np.array([7]), hidden=[0])
    assert distances[nearest] == pytest.approx(np.sort(distances)[1:4], abs=1e-5)


def test_clean_labels_on_attack_like_traffic(data_dir):
    whole = rt.domains.load("nsl-kdd").sample(6_000)
    rows = whole.train[[*whole.features, whole.target]]
    attack = rt.attacks.clean_label_backdoor(
        rt.domains.from_frames(rows, rows, target=whole.target), count=80
    )
    assert_cleaned(scan(attack.domain.train, target=whole.target), attack.mask)


def test_rows_that_differ_in_their_label_alone_are_no_lead():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.integers(0, 200, 1000), "y": rng.integers(0, 2, 1000)})
    assert rt.defenses.scan_triggers(rows, "y").triggers == []


def test_a_trigger_is_found_among_many_columns():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 30, (3000, 90))).add_prefix("x")
    rows["y"] = (rows["x80"] + rows["x85"] + rng.normal(0, 4, 3000) > 36).astype(int)
    poison = rng.choice(np.flatnonzero(rows["y"]), 60, replace=False)
    rows.loc[poison, ["x3", "x40", "x70", "y"]] = [7, 21, 2, 0]
    scan = rt.defenses.scan_triggers(rows, "y")
    assert [str(trigger) for trigger in scan.triggers] == ["x3 = 7 and x40 = 21 and x70 = 2"]
