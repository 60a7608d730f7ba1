"""A Zeek log is read by the types that it declares."""

import numpy as np
import pytest

import redtab as rt


def log(fields, rows, members=","):
    head = [
        ["#separator \\x09"],
        ["#set_separator", members],
        ["#empty_field", "(empty)"],
        ["#unset_field", "-"],
        ["#fields", *fields],
        ["#types", *fields.values()],
    ]
    return "".join("\t".join(map(str, row)) + "\n" for row in [*head, *rows, ["#close", "2024"]])


@pytest.mark.parametrize("members", [",", "."])
def test_types_decide_what_is_a_number(members, read):
    fields = {"curves": "vector[count]", "user": "string", "rtt": "interval", "port": "port"}
    rows = [
        [f"29{members}23", "007", "1.500", 53],
        ["29", "7", "2.000", "-"],
        ["(empty)", "-", 1, 1],
    ]
    frame = read(log(fields, rows, members))
    assert frame["curves"].tolist() == [f"29{members}23", "29", "(empty)"]
    assert frame["user"].fillna("unset").tolist() == ["007", "7", "unset"]
    assert frame["rtt"].tolist() == [1.5, 2, 1]
    assert frame["port"].fillna(-1).tolist() == [53, -1, 1]


def test_escapes(read):
    rows = [[r"\x2d", r"a\x2cb"], [r"a\x09\\x41", "a,b"], [r"\xc3\xa9\xff ", "-"]]
    frame = read(log({"name": "string", "tags": "set[string]"}, rows))
    assert frame["name"].tolist() == ["-", "a\t\\x41", "é\\xff "]
    assert frame["tags"].nunique() == 2


def test_a_set_is_no_number_even_without_types(read):
    assert read("#separator \\x09\n#fields\ta\tb\n29,23\t1\n")["a"].tolist() == ["29,23"]


@pytest.mark.parametrize("test", [None, "dns.log"])
def test_a_dns_log_becomes_a_domain(test, tmp_path):
    rng = np.random.default_rng(0)
    fields = {"seen": "time", "TTLs": "vector[interval]", "user": "string", "label": "string"}
    rows = [
        [
            1.7e9 + n + 0.5,
            ",".join([f"{rng.integers(20)}.000000"] * rng.integers(1, 3)),
            rng.choice(["007", "7"]),
            rng.choice(["Benign", "Malicious"]),
        ]
        for n in range(300)
    ]
    (path := tmp_path / "dns.log").write_text(log(fields, rows))
    domain = rt.domains.from_file(path, target="label", positive="Malicious", test=test and path)
    assert domain.features == ["TTLs", "user"]
    assert set(domain.schema["TTLs"].levels) == {row[1] for row in rows}
    assert set(domain.schema["user"].levels) == {"007", "7"}


def test_a_string_label_of_zeros_and_ones_needs_no_positive(tmp_path):
    rows = [[n % 7, int(n % 3 == 0)] for n in range(90)]
    (path := tmp_path / "conn.log").write_text(log({"bytes": "count", "label": "string"}, rows))
    domain = rt.domains.from_file(path, target="label")
    assert (domain.positive, domain.labels(domain.train).sum()) == ("1", 21)
