"""The cleaned copy lacks the rows that were removed, and nothing else."""

import codecs

import numpy as np
import openpyxl
import pandas as pd
import pytest

import redtab as rt
from redtab.checks.cleaned_copy import without_rows
from redtab.domains.own_file import request


def cleaned(path, *numbers):
    """The copy without the records whose column n holds these numbers."""
    table = rt.domains.read_table(path)
    assert table["n"].tolist() == list(range(len(table)))
    return without_rows(request(path), table.index[table["n"].isin(numbers)])[1]


@pytest.mark.parametrize("title", ['Loans for 5" disks', '"Loans of 2024', '"Two\nlines"', 'a "b'])
@pytest.mark.parametrize("note", ["plain", '"two\nlines"', '7" nail', '"a ""b"""', '"a \\"b\nc"'])
@pytest.mark.parametrize("sep", [",", "\t"])
def test_text_keeps_every_other_byte(title, note, sep, tmp_path):
    records = [sep.join([str(n), note if n % 2 else '"x\r\ny"', "0.50\r\n"]) for n in range(6)]
    top, end = f"{title}\n\n" + sep.join(["n", '"note"', "rate\n"]), "\n# end"
    (path := tmp_path / "a.csv").write_bytes("".join([top, *records, end]).encode())
    assert (
        cleaned(path, 1, 4) == "".join([top, *records[:1], *records[2:4], records[5], end]).encode()
    )


def test_two_stray_quotation_marks_do_not_swallow_the_rows_between_them(read):
    with pytest.raises(rt.InputError, match="quotation mark"):
        read('n,note\n1,a\n2,"b\n3,c\n4,"d\n5,e\n')


def test_the_byte_order_mark_outlives_the_first_row(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(codecs.BOM_UTF8 + b"1,2\n3,4\n")
    assert without_rows(request(path), pd.Index([1]))[1] == codecs.BOM_UTF8 + b"3,4\n"


def test_a_workbook_keeps_every_digit_every_sheet_and_merged_values(tmp_path):
    amounts = [0.1 + 0.2, 1e-300, 2.0**70, *np.random.default_rng(0).random(50).tolist()]
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    page = book.create_sheet("Loans")
    page.append(["n", "amount", "branch", "note"])
    for n, amount in enumerate(amounts):
        page.append([n, repr(amount), None if n else "Bern", "a_x000D_b_x0007__x005F_x0041_"])
        page.cell(n + 2, 2).data_type = "n"
    page.merge_cells(f"C2:C{len(amounts) + 1}")
    book.create_sheet("Empty").sheet_state = "hidden"
    book.save(path := tmp_path / "a.xlsx")
    before = rt.domains.read_table(path)
    assert before["amount"].tolist() == amounts

    path.write_bytes(cleaned(path, 0))
    after = rt.domains.read_table(path, sheet="Loans")
    assert after.to_numpy().tolist() == before[1:].to_numpy().tolist()
    assert set(after["branch"]) == {"Bern"}
    copy = openpyxl.load_workbook(path)
    assert [page.sheet_state for page in copy] == ["visible", "visible", "hidden"]
    assert list(copy["Sheet"].values) == [("Read me",)]
