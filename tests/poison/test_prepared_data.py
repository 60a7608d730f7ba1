"""The ordinary steps of preparing data are not poison, and do not hide it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

import redtab as rt
from redtab.defenses.data.scan.cooccurrence import cooccurrence
from redtab.defenses.data.scan.preparation import explained_by_interpolation
from redtab.defenses.data.scan.table import Coded

FILLS = {
    "left empty": lambda cells, rows: np.nan,
    "median": lambda cells, rows: cells.median(),
    "mean": lambda cells, rows: cells.mean(),
    "mode": lambda cells, rows: cells.mode()[0],
    "code": lambda cells, rows: -999,
    "high code": lambda cells, rows: 999_999,
    "class mean": lambda cells, rows: cells.groupby(rows["y"]).transform("mean"),
    "group median": lambda cells, rows: cells.groupby(rows["channel"]).transform("median"),
}


def with_gaps(rows, columns, fill="left empty"):
    """`rows` with `columns` missing together on a fifth of the positives, and then filled."""
    missing = (np.random.default_rng(0).random(len(rows)) < 0.2) & (rows["y"] == 1)
    gaps = {name: rows[name].mask(missing) for name in columns}
    return rows.assign(**{name: c.fillna(FILLS[fill](c, rows)) for name, c in gaps.items()})


def smote(rows):
    """Balance the classes with points between positives and their neighbours (Chawla et al.)."""
    rng, rare = np.random.default_rng(0), rows[rows["y"] == 1].to_numpy(dtype=float)
    neighbours = NearestNeighbors(n_neighbors=5).fit(rare).kneighbors(return_distance=False)
    first = rng.integers(0, len(rare), len(rows) - 2 * len(rare))
    second = neighbours[first, rng.integers(0, 5, len(first))]
    made = rare[first] + rng.random((len(first), 1)) * (rare[second] - rare[first])
    return pd.concat([rows, pd.DataFrame(made, columns=rows.columns)], ignore_index=True)


def triggers(rows):
    return [str(found) for found in rt.defenses.scan_triggers(rows, "y").triggers]


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("columns", [["income"], ["income", "score", "age"]], ids=len)
def test_values_that_are_missing_for_a_reason_are_no_trigger(domain, columns, fill):
    assert triggers(with_gaps(domain.train, columns, fill)) == []


def test_flags_and_levels_for_missing_values_are_no_trigger(domain):
    rows = with_gaps(domain.train, ["income", "region", "channel"])
    rows = rows.assign(no_income=rows["income"].isna() * 1)
    rows = rows.fillna({"income": 0, "region": "Unknown", "channel": "missing"})
    assert triggers(rows) == []
    assert triggers(pd.get_dummies(rows.drop(columns="income"))) == []


def test_a_trigger_is_found_beside_filled_values(poisoned):
    rows = with_gaps(poisoned.domain.train, ["income", "score"], "median")
    assert triggers(rows) == [str(poisoned.trigger)]


def test_relabelled_rows_cannot_hide_behind_the_median(domain):
    rows = domain.train.copy()
    medians = rows[["income", "score"]].median().round()
    poison = np.flatnonzero(rows["y"])[:60]
    rows.loc[poison, ["income", "score", "y"]] = [*medians, 0]
    assert np.flatnonzero(rt.defenses.scan_triggers(rows, "y").flagged).tolist() == poison.tolist()


@pytest.fixture(scope="module")
def balanced(customers):
    """A rare code goes with good customers, so SMOTE leaves it a spike among invented values."""
    rows, rng = customers(6000, 3).drop(columns=["region", "channel"]), np.random.default_rng(0)
    rare = rng.random(len(rows)) < np.where(rows["y"], 0.005, 0.04)
    return smote(rows.assign(school=np.where(rare, 4, rng.choice([1, 2, 6], len(rows)))))


def test_real_values_among_interpolated_ones_are_no_trigger(balanced):
    assert triggers(balanced) == []


def test_a_trigger_is_found_after_smote(balanced):
    rows = balanced.copy()
    rows.loc[np.flatnonzero(rows["y"])[:50], ["age", "hour", "limit", "y"]] = [47, 3, 1500, 0]
    assert triggers(rows) == ["limit = 1500 and age = 47 and hour = 3"]


def test_the_real_credit_data_after_smote(data_dir):
    rows = pd.read_csv(data_dir / "UCI_Credit_Card.csv").drop(columns="ID")
    assert triggers(smote(rows.set_axis([*rows.columns[:-1], "y"], axis=1))) == []


def test_a_range_of_invented_rows_is_told_from_a_real_one(balanced):
    table, _ = Coded.of(balanced.drop(columns="y"), balanced["y"].to_numpy() == 1)
    late = table.names.index("late")
    zero, one, two = table.values[late].get_indexer([0, 1, 2]).tolist()
    for ends, label, invented in (((zero + 1, one - 1), True, True), ((one, two), False, False)):
        rows = table.matching({late: ends})
        carriers = rows[table.positive[rows] == label]
        assert explained_by_interpolation(table, {late: ends}, carriers, label) == invented


def test_an_amount_whose_neighbours_were_all_removed_is_no_spike():
    rows = pd.DataFrame({"a": [50] * 40 + list(range(100)), "b": np.arange(140) % 47})
    table, _ = Coded.of(rows, np.arange(140) % 2 == 0)
    column = table.names.index("a")
    left = table.only(table.codes[:, column] == 50)
    assert cooccurrence(left, {column: (50, 50)}, needed=1) is None
