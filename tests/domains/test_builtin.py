import functools
import hashlib
import http.server
import threading
import zipfile
from dataclasses import replace

import pandas as pd
import pytest
import xlwt

import redtab as rt
from redtab.domains.builtin import dataset, registry
from redtab.domains.builtin.credit_simulator import simulate_customers
from redtab.domains.builtin.flows_simulator import simulate_flows

XLS = "default of credit card clients.xls"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and no REDTAB_DATA."""
    for module in (dataset, registry):
        monkeypatch.setattr(module, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.delenv("REDTAB_DATA", raising=False)
    return tmp_path / "cache"


def write_publishers_xls(customers, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    top = ["", *(f"X{n}" for n in range(1, 24)), "Y"]
    header = [*customers.columns[:-1], "default payment next month"]
    for down, row in enumerate([top, header, *customers.to_numpy().tolist()]):
        for across, value in enumerate(row):
            sheet.write(down, across, value)
    book.save(path)


def whole(domain):
    return pd.concat([domain.train, domain.test]).sort_index()


def test_the_credit_lesson_is_reproduced(data_dir):
    domain = rt.domains.load("credit")
    victims, in_training = rt.domains.credit_lesson_draw(whole(domain))
    assert victims.tolist() == [23856, 23979, 14979, 6957, 20480, 20803, 18618, 17793]
    assert (len(domain.train), len(domain.test), in_training[victims].sum()) == (21131, 8869, 7)
    assert len(domain.features) == 19
    assert domain.schema.valid(whole(domain)).all()


@pytest.mark.parametrize("copy", ["two_header_rows_bom.csv", f"{XLS}x", XLS])
def test_every_copy_of_the_credit_data_is_the_same(data_dir, cache, copy):
    expected = pd.read_csv(data_dir / "UCI_Credit_Card.csv")
    cache.mkdir()
    if copy == XLS:
        expected = expected.head(3000)
        write_publishers_xls(expected, cache / copy)
    else:
        (cache / copy).write_bytes((data_dir / copy).read_bytes())
    expected = expected.rename(columns={"default.payment.next.month": "DEFAULT_NEXT_MONTH"})
    pd.testing.assert_frame_equal(whole(rt.domains.load("credit")), expected)


def test_nsl_kdd_has_its_families_and_no_difficulty_score(data_dir):
    domain = rt.domains.load("nsl-kdd")
    assert (len(domain.train), len(domain.test), len(domain.features)) == (25192, 22544, 41)
    assert (domain.train[domain.family] == "satan").sum() == 691
    assert domain.schema.valid(domain.test).all()


def test_simulated_flows_have_the_lessons_sizes():
    domain = rt.domains.load("flows", simulated=True)
    sizes = [
        (len(rows), rows["label"].sum(), (rows["attack_type"] == "bruteforce").sum())
        for rows in (domain.train, domain.test)
    ]
    assert sizes == [(27039, 624, 182), (10834, 442, 84)]
    assert domain.simulated
    assert not {"label", "attack_type", "ticket_opened", "day"} & set(domain.features)
    assert (domain.train.query("label == 0")["failed_logins"] > 0).any()


@pytest.mark.parametrize("simulate", [simulate_customers, simulate_flows])
def test_simulators_follow_their_seed(simulate):
    assert simulate(1).equals(simulate(1))
    assert not simulate(1).equals(simulate(2))


def test_missing_data_says_how_to_get_it(cache):
    with pytest.raises(rt.InputError, match="redtab fetch credit"):
        rt.domains.load("credit")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Point a domain at a file on a loopback server."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")

        def point(name, file_name, sha256=None):
            source = registry.DATASETS[name]
            url = f"http://127.0.0.1:{server.server_port}/{file_name}"
            file = replace(source.files[0], url=url, sha256=sha256)
            monkeypatch.setitem(registry.DATASETS, name, replace(source, files=(file,)))

        yield point
        server.shutdown()


def test_fetch_unpacks_the_publishers_zip(tmp_path, cache, publish):
    customers = simulate_customers(0, rows=600)
    write_publishers_xls(customers, tmp_path / XLS)
    with zipfile.ZipFile(tmp_path / "credit.zip", "w") as archive:
        archive.write(tmp_path / XLS, XLS)
    digest = hashlib.sha256((tmp_path / "credit.zip").read_bytes()).hexdigest()
    publish("credit", "credit.zip", digest)
    assert rt.domains.fetch("credit") == [cache / XLS] == list(cache.iterdir())
    pd.testing.assert_frame_equal(whole(rt.domains.load("credit")), customers)


def test_fetched_flows_are_split_by_day(tmp_path, cache, publish):
    simulate_flows(0).to_csv(tmp_path / "log.csv", index=False)
    publish("flows", "log.csv")
    rt.domains.fetch("flows")
    domain = rt.domains.load("flows")
    assert (len(domain.train), domain.test["day"].min(), domain.simulated) == (27039, 10, False)


@pytest.mark.parametrize(
    ("file_name", "sha256", "message"),
    [("log.csv", "0" * 64, "does not match"), ("log.csv", None, "column"), ("gone", None, "404")],
)
def test_a_bad_download_leaves_nothing(tmp_path, cache, publish, file_name, sha256, message):
    (tmp_path / "log.csv").write_text("a,b\n1,2\n3,4\n")
    publish("flows", file_name, sha256)
    with pytest.raises(rt.InputError, match=message):
        rt.domains.fetch("flows")
    assert not list(cache.iterdir())
