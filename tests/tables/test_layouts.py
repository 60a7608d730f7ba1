"""No layout moves a name or a column's number, and saved row numbers are never a feature."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

import redtab as rt
from tests.tables.ods import write_ods

FEATURES = ["income", "ratio", "city", "late"]


def loans(count=200):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": rng.integers(1000, 5000, count),
            "ratio": rng.random(count).round(2),
            "city": rng.choice(["Bern", "Zug"], count),
            "y": rng.integers(2, size=count),
            "late": rng.choice([1, 2, np.nan], count),
        },
        index=range(1, count + 1),
    )


def write_table(rows, sep=" ", quote=True, na="NA", dec=".", corner=()):
    """The text that R's write.table gives. write.csv adds the corner ""."""

    def cell(value):
        if isinstance(value, str):
            return '"' + value.replace('"', '\\"') + '"' if quote else value
        return na if pd.isna(value) else f"{value:g}".replace(".", dec)

    lines = [[*corner, *rows.columns], *([str(n), *row] for n, *row in rows.itertuples())]
    return "".join(sep.join(map(cell, line)) + "\n" for line in lines)


def assert_holds(frame, rows):
    pd.testing.assert_frame_equal(frame[rows.columns].set_axis(rows.index), rows, check_dtype=False)


def features(tmp_path, name="table", target="y"):
    return rt.domains.from_file(tmp_path / name, target=target).features


INDEXES = {
    "whole": loans(),
    "filtered": loans(5000).query("ratio < 0.02"),
    "shuffled": loans(90_000).sample(60, random_state=0),
    "named": loans().rename(index="loan{}".format),
    "resampled": loans().rename(index=lambda n: n if n <= 150 else f"{n - 150}.1"),
}


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize(
    "style",
    [
        {},
        {"na": ""},
        {"dec": ","},
        {"quote": False},
        {"sep": "\t", "quote": False, "na": ""},
        {"sep": ","},
        {"sep": ",", "corner": [""]},
        {"sep": ";", "dec": ",", "corner": [""], "quote": False},
    ],
)
def test_the_tables_of_r_keep_their_names(index, style, read, tmp_path):
    assert_holds(read(write_table(INDEXES[index], **style)), INDEXES[index])
    assert features(tmp_path) == FEATURES


@pytest.mark.parametrize("sep", [" ", ","])
def test_r_with_an_empty_last_column_and_quotes_in_cells(sep, read):
    rows = loans().assign(late=np.nan).replace("Bern", 'Bern, "Nord" 2')
    frame = read(write_table(rows, sep, na=""))
    assert_holds(frame, rows.drop(columns="late"))
    assert frame["late"].isna().all()


def test_names_for_a_table_of_r_may_leave_out_its_row_names(read):
    for names in (list("abcde"), list("nabcde")):
        assert read(write_table(loans()), names)["a"].tolist() == loans()["income"].tolist()


def test_a_short_header_that_could_lie_either_way_is_refused(read):
    empty_last = write_table(loans().assign(late=np.nan), ",", quote=False, na="")
    saved_by_excel = write_table(loans(), ",", quote=False).replace("late", "late,")
    lacks_a_name = loans().to_csv(index=False).replace(",late", "")
    for content in (empty_last, saved_by_excel, lacks_a_name):
        with pytest.raises(rt.InputError, match="Give each column a name"):
            read(content)


@pytest.mark.parametrize(("header", "records"), [("", ","), (",", ""), (",", ",,,"), ("", ",,")])
@pytest.mark.parametrize("index", [{"index": False}, {"index_label": "id"}, {}])
def test_separators_at_the_end_of_lines(header, records, index, read):
    first, *rest = loans().to_csv(**index).splitlines()
    assert_holds(read("\n".join([first + header, *(line + records for line in rest)])), loans())


@pytest.mark.parametrize("index", ["filtered", "shuffled", "stacked"])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_a_pandas_index_that_is_saved_again_and_again(index, name, tmp_path):
    rows = INDEXES.get(index, pd.concat([loans(40)] * 4))
    for _ in range(2):
        rows = pd.read_csv(io.StringIO(rows.to_csv())).sample(frac=0.9, random_state=0)
    getattr(rows, {"a.csv": "to_csv", "a.xlsx": "to_excel"}.get(name, "to_parquet"))(
        tmp_path / name
    )
    assert features(tmp_path, name) == FEATURES


@pytest.mark.parametrize("name", ["X", "X.1", "V1", "index", "level_0"])
def test_other_names_for_row_numbers(name, read, tmp_path):
    read(INDEXES["shuffled"].to_csv(index_label=name))
    assert features(tmp_path) == FEATURES
    read(loans(600).rename(columns={"income": name}).to_csv(index=False))
    assert features(tmp_path) == [name, *FEATURES[1:]]


def test_row_numbers_in_a_file_without_a_header(read, tmp_path):
    for rows in (INDEXES["filtered"], loans(1000).sample(300, random_state=0)):
        read(rows.to_csv(header=False))
        assert features(tmp_path, target="column_5") == [f"column_{n}" for n in (2, 3, 4, 6)]


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_an_empty_column_keeps_its_number(place, name, tmp_path):
    rows = loans()
    rows.insert(place, "empty", np.nan)
    (rows.to_csv if name == "a.csv" else rows.to_excel)(tmp_path / name, header=False, index=False)
    assert rt.domains.read_table(tmp_path / name)["column_4"].tolist() == rows["city"].tolist()
    assert_holds(rt.domains.read_table(tmp_path / name, list(rows.columns)), loans())


def test_names_count_an_empty_column_but_no_separator_at_the_end(read):
    assert read("1,,3,\n4,,6,\n", list("abc"))["c"].tolist() == [3, 6]


def test_two_columns_of_one_name(read, tmp_path):
    rows = loans().assign(again=loans()["income"], other=loans()["ratio"] * 2)
    frame = read(rows.to_csv(index=False, header=[*loans(), " income", " ratio"]))
    assert_holds(frame, rows.rename(columns={"again": "income.1", "other": "ratio.1"}))
    assert "Two columns are named 'income'" in frame.attrs["notes"][0]
    assert features(tmp_path) == [*FEATURES, "ratio.1"]
    assert list(read("a,a,a.1\n1,2,3\n")) == list(pd.read_csv(io.StringIO("a,a,a.1\n1,2,3\n")))
    with pytest.raises(rt.InputError, match="Two columns are named 'a'"):
        read("1,2\n", ["a", "a"])


@pytest.mark.parametrize("header", ["port,bytes,packets,proto\n", ""])
@pytest.mark.parametrize("place", [0, 50, 150, 400])
@pytest.mark.parametrize(("other", "value"), [("80", 80), ("-", -1)])
def test_hexadecimal_ports_are_numbers_in_any_row(header, place, other, value, read):
    ports, expected = [*map(str, range(400)), other], [*range(400), value]
    ports.insert(place, "0xcc09")
    expected.insert(place, 52233)
    frame = read(header + "".join(f"{port},5,1,tcp\n" for port in ports))
    assert frame.iloc[:, 0].fillna(-1).tolist() == expected
    assert "hexadecimal" in " ".join(frame.attrs["notes"])


def test_a_column_that_is_all_hexadecimal_holds_codes(read):
    assert read("flags,n\n0x02,1\n0x12,2\n")["flags"].tolist() == ["0x02", "0x12"]


def test_a_slip_in_the_first_record_does_not_make_it_a_header(read):
    assert len(read("x,0,0,tcp\n" + "1,0,0,tcp\n" * 9)) == 10


def test_what_is_set_aside_does_not_depend_on_the_order_of_rows(read, tmp_path):
    rows = loans(1000).assign(
        peer=["unknown"] * 30 + [f"10.0.0.{n % 9}" for n in range(970)],
        opened=["never"] * 30 + [f"2024-01-0{n % 9 + 1}" for n in range(970)],
    )
    for ordered in (rows, rows[::-1]):
        read(ordered.to_csv(index=False))
        assert features(tmp_path) == FEATURES


def test_cells_that_are_merged_downwards(tmp_path):
    cells = [["Loans"], ["branch", "rate", "n"], ["Bern", 0.5, 1], [None, None, 2], [None, None, 3]]
    new, old = openpyxl.Workbook(), xlwt.Workbook()
    page = old.add_sheet("Loans")
    for row, values in enumerate(cells):
        new.active.append([None, *values])
        for column, value in enumerate(values, start=1):
            if value is not None:
                page.write(row, column, value)
    for top, bottom, left, right in ((0, 0, 1, 3), (2, 4, 1, 1), (2, 3, 2, 2)):
        new.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
        page.merged_ranges.append((top, bottom, left, right))
    new.save(tmp_path / "a.xlsx")
    old.save(tmp_path / "a.xls")
    write_ods(tmp_path / "a.ods", merged_ods_rows())
    for name in ("a.xlsx", "a.xls", "a.ods"):
        frame = rt.domains.read_table(tmp_path / name).fillna(-1)
        assert frame.to_dict("list") == {
            "branch": ["Bern"] * 3,
            "rate": [0.5, 0.5, -1],
            "n": [1, 2, 3],
        }


def merged_ods_rows():
    def cell(value, rows=1):
        return (
            f'<table:table-cell table:number-rows-spanned="{rows}" office:value-type="string">'
            f"<text:p>{value}</text:p></table:table-cell>"
        )

    covered, empty = "<table:covered-table-cell/>", "<table:table-cell/>"
    rows = [
        cell("branch") + cell("rate") + cell("n"),
        cell("Bern", 3) + cell(0.5, 2) + cell(1),
        covered * 2 + cell(2),
        covered + empty + cell(3),
    ]
    return "".join(f"<table:table-row>{empty}{row}</table:table-row>" for row in rows)
