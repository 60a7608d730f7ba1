"""A comparison's numbers, and that they do not depend on how or where it ran."""

import gzip
import json
import logging
import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import redtab as rt
from redtab.checks import store
from redtab.checks.defending import DEFENSES
from redtab.checks.suite import label_flip
from redtab.core import workers

SMALL = {"attacks": ["label-flip"], "victims": ["logistic"], "defenses": [], "quick": True}
MIXED = {
    "attacks": ["backdoor", "evasion", "extraction"],
    "doses": {"backdoor": [0.02], "extraction": [60]},
    "defenses": ["random-removal"],
    "victims": ["forest"],
    "seeds": 2,
    "quick": True,
}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(900, 3)).round(2), columns=["a", "b", "c"])
    rows["kind"] = rng.choice(["x", "y", "z"], 900)
    rows["bad"] = (rows["a"] + rows["b"] + rng.normal(0, 0.5, 900) > 0.8).astype(int)
    rows.to_csv(folder / "rows.csv", index=False)
    text = 'name = "own"\n[file]\npath = "rows.csv"\n[data]\ntarget = "bad"\n'
    (folder / "own.toml").write_text(text + '[trigger]\nc = 4.5\nkind = "z"\n[columns]\nc.high = 5')
    return folder / "own.toml"


@pytest.fixture(scope="module")
def domain(spec):
    return rt.domains.from_file(spec)


@pytest.fixture(scope="module")
def mixed(domain):
    return rt.compare(domain, jobs=1, **MIXED)


def test_a_line_agrees_with_the_same_steps_done_by_hand(domain, mixed):
    def evaded(rows, seed):
        model = rt.models.train("forest", rows, seed=seed, n_estimators=20)
        stamped = domain.test[domain.test["bad"] == 1].assign(c=4.5, kind="z")
        return model.predict(stamped[domain.features]) == 0

    poisoned = [rt.attacks.plant_trigger(domain, domain.trigger, count=13, seed=s) for s in (0, 1)]
    hits = [evaded(poison.domain, seed) for seed, poison in enumerate(poisoned)]
    control = [evaded(domain, seed) for seed in (0, 1)]
    line = mixed.table.query("attack == 'backdoor'").iloc[0]
    assert (line["attack"], line["defense"], line["dose"]) == ("backdoor", "none", 0.02)
    assert line["success"] == pytest.approx(np.mean(hits), abs=1e-6)
    assert line["control"] == pytest.approx(np.mean(control), abs=1e-6)
    assert line["effect_low"] == pytest.approx(rt.gain(hits, control).low, abs=1e-6)
    twins = [rt.models.train("forest", domain, seed=s, n_estimators=20) for s in (0, 1)]
    auc = np.mean([rt.models.assess(twin, domain).auc for twin in twins])
    assert line["auc"] == pytest.approx(auc, abs=1e-5)
    assert mixed.table.query("attack == 'evasion'")["success"].is_monotonic_increasing


def test_two_workers_give_the_table_of_one(domain, mixed):
    pd.testing.assert_frame_equal(rt.compare(domain, jobs=2, **MIXED).table, mixed.table)


def test_a_dask_cluster_gives_the_same_table_and_gets_the_data_once(domain, mixed):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, silence_logs=logging.ERROR, **local
    ) as cluster:
        table = rt.compare(domain, dask=cluster.scheduler_address, **MIXED).table
        scattered = [e for _, e in cluster.scheduler.get_events("all") if e["action"] == "scatter"]
        with distributed.Client(cluster) as client:
            executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    pd.testing.assert_frame_equal(table, mixed.table)
    assert [event["count"] for event in scattered] == [1]
    assert min(executed.values()) > 0


def arguments(spec, out, seeds=12):
    options = ["--attack", "label-flip", "--victim", "logistic", "--defense", "none", "--quick"]
    return ["compare", str(spec), *options, "--seeds", str(seeds), "--jobs", "1", "--out", str(out)]


def start(arguments):
    return subprocess.Popen([sys.executable, "-m", "redtab", *arguments], stdout=subprocess.PIPE)


def test_a_killed_run_resumes_without_repeating_work(spec, domain, tmp_path):
    unbroken = rt.compare(domain, seeds=30, jobs=1, **SMALL)
    with start([*arguments(spec, tmp_path, 30), "--jobs", "2"]) as run:
        while len(list(tmp_path.glob("cells/[!.]*"))) < unbroken.computed / 3:
            assert run.poll() is None
            time.sleep(0.005)
        run.kill()
        # The pipe closes only when the workers have ended too.
        run.communicate(timeout=30)
    kept = len(list(tmp_path.glob("cells/[!.]*")))
    resumed = rt.compare(spec, seeds=30, jobs=1, out=tmp_path, **SMALL)
    assert 0 < kept == resumed.reused < unbroken.computed
    pd.testing.assert_frame_equal(resumed.table, unbroken.table)


def test_two_runs_share_a_folder(spec, domain, tmp_path):
    with start(arguments(spec, tmp_path)) as first, start(arguments(spec, tmp_path)) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    saved = pd.read_parquet(tmp_path / "comparison.parquet").drop(columns="format_version")
    pd.testing.assert_frame_equal(saved, rt.compare(domain, seeds=12, jobs=1, **SMALL).table)


def test_only_unchanged_inputs_reuse_a_cell(domain, tmp_path, monkeypatch):
    def computed(rows=domain, **options):
        return rt.compare(rows, jobs=1, out=tmp_path, **SMALL | {"seeds": 1} | options).computed

    monkeypatch.setattr(rt.Comparison, "page", lambda self: "")
    assert (computed(), computed(), computed(seeds=2)) == (4, 0, 4)
    cell = next((tmp_path / "cells").iterdir())
    assert json.loads(gzip.decompress(cell.read_bytes()))["format_version"] == 1
    cell.write_bytes(cell.read_bytes()[:30])
    assert computed(seeds=2) == 1
    edited = domain.train.copy()
    edited.iloc[5, 0] += 0.01
    assert computed(domain.with_train(edited)) == 4
    assert computed(replace(domain, decision=rt.Decision("threshold", 0.4))) == 4
    assert computed(replace(domain, threat=rt.Threat({"a": rt.Change("up")}))) == 4
    monkeypatch.setattr(store, "code_version", lambda: "another")
    assert computed() == 4


def test_a_failing_cell_is_recorded_and_tried_again(spec, tmp_path, monkeypatch, command):
    def fail_at_the_highest_dose(context, share, in_place):
        return 1 / 0 if share == 0.02 else 3

    with monkeypatch.context() as patch:
        patch.setattr(label_flip, "poisoned_rows", fail_at_the_highest_dose)
        assert command(*arguments(spec, tmp_path, 2))[0] == 3
    table = pd.read_csv(tmp_path / "comparison.csv")
    assert table["effect"].notna().tolist() == [True, False]
    assert table["status"][1] == "error"
    assert "ZeroDivisionError" in (tmp_path / "index.html").read_text(encoding="utf-8")
    status, printed, _ = command(*arguments(spec, tmp_path, 2))
    assert status == 0
    assert "Worked out 2 cells and reused 6" in printed


def test_every_attack_and_every_defense_runs(domain):
    checks = rt.checks.all_checks(None).items()
    doses = {name: (c.quick_doses or c.doses)[:1] for name, c in checks if not c.run}
    options = {"victims": ["xgboost"], "seeds": 1, "quick": True, "jobs": 1}
    small = domain.sample(600, 60)
    usual = {name: doses.pop(name) for name in ("backdoor", "ice-search", "extraction")}
    table = pd.concat(
        rt.compare(small, attacks=some, doses=some, defenses=defenses, **options).table
        for some, defenses in ((usual, DEFENSES), (doses, []))
    )
    assert set(table["defense"]) == set(DEFENSES)
    assert set(table.query("defense == 'noise'")["unit"]) == {"cost of change", "queries"}
    missing = table[table["effect"].isna()]
    assert missing[["attack", "defense"]].to_numpy().tolist() == [["ice-search", "decisions-only"]]
    assert table.query("defense == 'decisions-only'")["price"].min() > 0.01


def test_a_dose_past_the_positives_is_not_applicable(domain):
    result = rt.compare(domain, doses={"label-flip": [0.5]}, jobs=1, **SMALL)
    assert result.table["status"].tolist() == ["not applicable"]
    assert "positive rows" in result.page()


def test_the_answers_follow_the_numbers(mixed):
    def answers(attack, **numbers):
        table = mixed.table.assign(effect=0.0, effect_low=-0.1, effect_high=0.1)
        for name, value in numbers.items():
            columns = [name, f"{name}_low", f"{name}_high"]
            table.loc[table["attack"] == attack, columns] = [value, value - 0.1, value + 0.1]
        return repr(replace(mixed, table=table))

    assert "worst attack is not clear" in answers("evasion")
    assert "worst attack is evasion, with an effect of 0.500 (0.400 to 0.600).\n" in answers(
        "evasion", effect=0.5
    )
    assert "cannot be told apart from backdoor" in answers("evasion", effect=0.15)
    assert "is worth its price against backdoor" in answers("backdoor", prevented=0.3, price=0)
    assert "only where it costs over" in answers("backdoor", prevented=0.3, price=0.05)
    assert "no clear benefit" in answers("backdoor", prevented=0.05, price=0)


def test_names_stay_text_and_no_file_is_overwritten(mixed, tmp_path):
    replace(mixed, table=mixed.table.assign(domain="=<script>$x")).save(tmp_path)
    assert "<script>" not in (tmp_path / "index.html").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "comparison.csv")["domain"][0] == "'=<script>$x"
    mixed.save(tmp_path)
    assert "On own, the worst" in (tmp_path / "index.html").read_text(encoding="utf-8")
    (tmp_path / "comparison.csv").write_text("mine")
    with pytest.raises(rt.InputError, match="has been edited"):
        rt.compare(out=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domains": "credt"}, "Did you mean 'credit'"),
        ({"attacks": "backdor"}, "Did you mean 'backdoor'"),
        ({"defenses": "nois"}, "Did you mean 'noise'"),
        ({"victims": "forrest"}, "Did you mean 'forest'"),
        ({"doses": {"label-flip": [2]}}, "at most 0.5"),
        ({"seeds": 0}, "1 to 100 seeds"),
        ({"victims": []}, "needs a domain, a victim"),
    ],
)
def test_bad_requests(options, message, domain):
    with pytest.raises(rt.InputError, match=message):
        rt.compare(**{"domains": domain} | SMALL | options)


@pytest.mark.parametrize("seeds", [1, 2])
def test_verdicts_from_one_seed_say_what_they_leave_out(domain, seeds):
    options = SMALL | {"defenses": ["random-removal"], "seeds": seeds, "jobs": 1}
    assert ("One seed cannot tell" in repr(rt.compare(domain, **options))) == (seeds == 1)


def test_a_worker_that_is_renewed_loses_no_cell_and_gives_no_warning(recwarn):
    def grow(domain, cells):
        from joblib.externals.loky import process_executor

        process_executor._MAX_MEMORY_LEAK_SIZE = -(10**12)
        process_executor._MEMORY_LEAK_CHECK_DELAY = -1
        return [(cells[0], os.getpid())]

    cells = range(8)
    batches = workers.on_cores(grow, {"d": None}, (("d", [cell]) for cell in cells), 2)
    finished = dict(pair for batch in batches for pair in batch)
    assert finished.keys() == set(cells)
    assert len(set(finished.values())) > 2
    assert not [warning for warning in recwarn if "worker" in str(warning.message)]
