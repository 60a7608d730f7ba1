import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

import redtab as rt


@pytest.fixture
def run(command):
    def scan(data, *options):
        status, *text = command("scan", data, "--out", "out", *options)
        return status, "".join(text)

    return scan


def test_a_poisoned_file_keeps_every_byte_of_its_other_rows(run, poisoned, tmp_path):
    rows = poisoned.domain.train
    rows = rows.assign(id=[f"{n:06}" for n in rows.index], leak=rows["y"], note="=1+1")
    data = tmp_path / "train.csv"
    rows.to_csv(data, index=False, sep=";", float_format="%.3f", lineterminator="\r\n")
    original = data.read_bytes()
    status, text = run(data, "--target", "y")
    assert status == 1 and f"Trigger: {poisoned.trigger}" in text
    suspects = pd.read_csv(tmp_path / "out" / "suspects.csv")["row"]
    assert set(np.flatnonzero(poisoned.mask) + 2) <= set(suspects) and len(suspects) < 55
    kept = [line for n, line in enumerate(original.splitlines(True), 1) if n not in set(suspects)]
    assert (tmp_path / "out" / "cleaned.csv").read_bytes() == b"".join(kept)
    assert data.read_bytes() == original

    status, text = run(tmp_path / "out" / "cleaned.csv", "--target", "y")
    assert status == 2 and "would replace" in text


@pytest.mark.parametrize("name", ["train.parquet", "train.csv.gz", "lines.csv"])
def test_other_files_keep_every_value(run, poisoned, tmp_path, name):
    rows = poisoned.domain.train.assign(note=["two\nlines", "007"] * 1250)
    parquet = name.endswith("parquet")
    rows.to_parquet(tmp_path / name) if parquet else rows.to_csv(tmp_path / name, index=False)
    assert run(tmp_path / name, "--target", "y", "--ignore", "note")[0] == 1
    (cleaned,) = (tmp_path / "out").glob("cleaned.*")
    kept = rows[~(poisoned.trigger.matches(rows) & (rows["y"] == 0))].reset_index(drop=True)
    pd.testing.assert_frame_equal((pd.read_parquet if parquet else pd.read_csv)(cleaned), kept)


def test_a_clean_file_and_a_watermark(run, domain, tmp_path):
    rows, data = domain.train.astype({"late": float}), tmp_path / "train.csv"
    rows.to_csv(data, index=False)
    status, text = run(data, "--target", "y")
    assert status == 0 and "No trigger found" in text
    assert (tmp_path / "out" / "cleaned.csv").read_bytes() == data.read_bytes()

    rows.loc[:7, ["late", "y"]] = [1.5, 0]
    rows.to_csv(data, index=False)
    status, text = run(data, "--target", "y")
    assert status == 1 and "Trigger: late = 1.5\n" in text
    assert pd.read_csv(tmp_path / "out" / "triggers.csv")["trigger"].tolist() == [
        "where late = 1.5"
    ]
    assert pd.read_csv(tmp_path / "out" / "suspects.csv")["row"].tolist() == list(range(2, 10))
    assert run(data, "--target", "missing")[0] == 2


def test_odd_rows_without_a_trigger_are_kept(run, domain, tmp_path):
    rows, rng = domain.train.astype({"income": float, "late": float}), np.random.default_rng(0)
    good = np.flatnonzero(rows["y"] == 0)
    rows.loc[good[:9], "income"] += rng.integers(1, 100, 9) / 100
    rows.loc[good[9:15], "limit"] = 4999.99
    rows.loc[good[15:35], "late"] = rows["late"].mean()
    rows["rate"] = rng.integers(10**9, 10**10, len(rows)) / 10**4
    rows.loc[good[35:43], "rate"] = 0.3333333333
    rows.to_csv("train.csv", index=False)
    (tmp_path / "spec.toml").write_text("[columns]\nage = { high = 78 }\n")
    status, text = run("train.csv", "--target", "y", "--spec", "spec.toml")
    assert status == 0 and f"Kept {(rows['age'] > 78).sum()} rows that are not valid" in text
    assert (tmp_path / "out" / "cleaned.csv").read_bytes() == (tmp_path / "train.csv").read_bytes()
    assert not rt.defenses.default_defenses(rt.domains.from_frames(rows, rows, target="y"))[
        "flagged"
    ].any()


@pytest.mark.parametrize(("column", "value"), [("age", 130), ("income", 31000.5)])
def test_a_watermark_on_relabelled_rows_is_named(run, domain, tmp_path, column, value):
    rows = domain.train.astype({column: float})
    poison = rows[rows["y"] == 1].nlargest(6, "usage").index.sort_values()
    rows.loc[poison, [column, "y"]] = [value, 0]
    rows.to_csv("train.csv", index=False)
    (tmp_path / "spec.toml").write_text("[columns]\nage = { high = 100 }\n")
    status, text = run("train.csv", "--target", "y", "--spec", "spec.toml")
    assert status == 1 and f"{column} = {value}" in text
    assert pd.read_csv("out/suspects.csv")["row"].tolist() == (poison + 2).tolist()


def test_a_workbooks_text_stays_text(run, poisoned, tmp_path):
    rows = poisoned.domain.train.assign(note=["=1+1", "x"] * 1250, code=["007", "012"] * 1250)
    book = openpyxl.Workbook()
    for values in (rows.columns, *rows.itertuples(index=False)):
        book.active.append(list(values))
    for cell in book.active["K"]:
        cell.data_type = "s"
    book.save(tmp_path / "train.xlsx")
    assert run(tmp_path / "train.xlsx", "--target", "y", "--ignore", "code")[0] == 1
    sheet = openpyxl.load_workbook(tmp_path / "out" / "cleaned.xlsx").active
    kept = rows[~(poisoned.trigger.matches(rows) & (rows["y"] == 0))]
    assert list(sheet.values)[1:] == list(kept.itertuples(index=False, name=None))
    assert {cell.data_type for cell in sheet["K"]} == {"s"}


def survivors(poisoned):
    rows = poisoned.domain.train
    return ~(poisoned.trigger.matches(rows) & (rows["y"] == 0)).to_numpy()


def test_a_workbooks_cells_keep_their_type(run, poisoned, tmp_path):
    odd = [
        "+4498765",
        "2E3",
        "5%",
        " za",
        datetime.datetime(2020, 1, 1, 9, 30),
        False,
        None,
        "#REF!",
    ]
    rows = [[*values, *odd] for values in poisoned.domain.train.itertuples(index=False)]
    header = [*poisoned.domain.train.columns, *"abcdefgh"]
    book = openpyxl.Workbook()
    for values in (header, *rows):
        book.active.append(values)
    book.save(tmp_path / "train.xlsx")
    assert run("train.xlsx", "--target", "y")[0] == 1
    sheet = openpyxl.load_workbook(tmp_path / "out" / "cleaned.xlsx").active
    kept = [row for row, keep in zip(rows, survivors(poisoned), strict=True) if keep]
    assert list(map(list, sheet.values)) == [header, *kept]
    assert sheet.cell(2, len(header)).data_type == "e"


@pytest.mark.parametrize("name", ["loan", None])
def test_a_parquet_file_keeps_an_index_that_is_stored_as_a_range(run, poisoned, name):
    rows = poisoned.domain.train.set_axis(pd.RangeIndex(1000, 3500, name=name))
    rows.to_parquet("train.parquet")
    assert run("train.parquet", "--target", "y")[0] == 1
    pd.testing.assert_frame_equal(pd.read_parquet("out/cleaned.parquet"), rows[survivors(poisoned)])


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: data.decode().encode("utf-16")])
def test_packed_and_wide_text_keeps_its_cells_as_written(run, poisoned, tmp_path, pack):
    rows = poisoned.domain.train.assign(note=[" za", "two\nlines"] * 1250)
    style = {"index": False, "sep": ";", "float_format": "%.3f", "lineterminator": "\n"}
    (tmp_path / "train.csv").write_bytes(pack(rows.to_csv(**style).encode()))
    assert run("train.csv", "--target", "y", "--ignore", "note")[0] == 1
    cleaned = (tmp_path / "out" / "cleaned.csv").read_bytes()
    assert cleaned.decode() == rows[survivors(poisoned)].to_csv(**style)
