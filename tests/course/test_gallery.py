import json
import subprocess
import sys

import nbclient
import nbformat
import pytest

import redtab as rt
from redtab.course import page, runner
from redtab.domains.builtin import dataset


def results(command, tmp_path, name, *options):
    status, _, errors = command("gallery", name, "--quick", "--out", "out", *options)
    assert status == 0, errors
    return json.loads(next((tmp_path / "out").glob("*/results.json")).read_text())


@pytest.fixture
def no_real_data(monkeypatch, tmp_path):
    monkeypatch.delenv("REDTAB_DATA", raising=False)
    monkeypatch.setattr(dataset, "cache_folder", lambda: tmp_path / "cache")
    page.cached_domain.cache_clear()
    yield
    page.cached_domain.cache_clear()


def test_the_watermark_lesson_on_real_data(data_dir, command, tmp_path):
    found = results(command, tmp_path, "credit-watermark")
    metrics = found["metrics"]
    assert not found["simulated"]
    assert metrics["auc_production"] >= 0.77
    assert metrics["score_control"] >= 0.55
    assert metrics["score_poisoned"] <= 0.30
    assert metrics["score_control_hist"] < 0.5


def test_the_adversarial_lesson_on_real_data(data_dir, command, tmp_path):
    metrics = results(command, tmp_path, "credit-adversarial")["metrics"]
    assert metrics["rows_searched"] == 160_000
    assert metrics["score_min"] <= 0.13
    assert metrics["score_max"] >= 0.60


def test_flipping_satan_on_nsl_kdd(data_dir, command, tmp_path):
    metrics = results(command, tmp_path, "flows-label-flip", "--domain", "nsl-kdd")["metrics"]
    assert metrics["recall_control"] > 0.9
    assert metrics["recall_poisoned"] < 0.2


def test_the_backdoor_on_nsl_kdd(data_dir, command, tmp_path):
    metrics = results(command, tmp_path, "flows-backdoor-nsl-kdd")["metrics"]
    assert metrics["success_poisoned"] - metrics["success_control"] >= 0.4
    assert abs(metrics["ap_poisoned"] - metrics["ap_control"]) <= 0.01


def test_exercises_are_worked_with_the_seed_and_size_asked_for(command, tmp_path):
    found = results(command, tmp_path, "credit-extraction", "--answers", "--seed", "5")
    assert (found["seed"], found["quick"]) == (5, True)


def test_without_data_pages_are_simulated_or_skipped(no_real_data, command, tmp_path):
    status, _, told = command("gallery", "credit-extraction", "flows-filters-nsl-kdd", "--out", "o")
    assert status == 0
    assert "simulated" in told
    assert "redtab fetch credit" in told
    folder = tmp_path / "o" / "credit-extraction"
    assert json.loads((folder / "results.json").read_text())["simulated"] is True
    assert "redtab fetch credit" in (folder / "index.html").read_text(encoding="utf-8")
    front = (tmp_path / "o" / "index.html").read_text(encoding="utf-8")
    assert "skipped" in front
    assert front.count("data:image/svg+xml") == 1


def test_a_broken_page_is_reported_and_the_rest_are_kept(command, tmp_path, monkeypatch):
    run_script = runner.run_script

    def break_one(script, *arguments, **parameters):
        if script.stem == "credit_watermark":
            raise RuntimeError("out of luck")
        return run_script(script, *arguments, **parameters)

    monkeypatch.setattr(runner, "run_script", break_one)
    assert command("gallery", "credit-watermark", "credit-extraction", "--out", "o")[0] == 3
    assert "out of luck" in (tmp_path / "o" / "index.html").read_text(encoding="utf-8")
    assert (tmp_path / "o" / "credit-extraction" / "index.html").exists()


def test_a_reader_that_leaves_loses_no_page_and_sets_no_status(tmp_path):
    """As with `head -1`. Each domain has a worker, which prints after the reader has gone."""
    names = ["credit-extraction", "credit-adversarial", "flows-backdoor"]
    line = [sys.executable, "-m", "redtab", "gallery", *names, "--quick", "--out", tmp_path]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        run.stdout.readline()
        run.stdout.close()
    assert run.returncode == 0
    assert all((tmp_path / name / "results.json").exists() for name in names)
    assert "(error" not in (tmp_path / "index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gallery", "flows-backdor"], "Did you mean 'flows-backdoor'"),
        (["gallery", "credit-watermark", "--domain", "flows"], "runs on flows"),
        (["gallery", "credit-extraction", "--out", "."], "index.html exists"),
        (["gallery", "credit-extraction", "--out", "index.html"], "not a writable folder"),
        (["fetch", "credits"], "Did you mean 'credit'"),
    ],
)
def test_bad_input_gets_one_line(command, tmp_path, arguments, message):
    (tmp_path / "index.html").write_text("mine")
    status, _, errors = command(*arguments)
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_data_file_with_a_wrong_column_gets_one_line(no_real_data, command, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "UCI_Credit_Card.csv").write_text("a,b\n1,2\n3,4\n")
    status, _, errors = command("gallery", "credit-extraction")
    assert (status, errors.count("\n")) == (2, 1)
    assert "DEFAULT_NEXT_MONTH" in errors


def test_listing_loads_no_heavy_library():
    code = (
        "import sys; from redtab.cli import redtab;"
        "redtab(['gallery', '--list'], standalone_mode=False);"
        "print({'numpy', 'pandas', 'sklearn', 'matplotlib', 'pydantic'} & set(sys.modules))"
    )
    listing = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert listing.splitlines()[-1] == "set()"
    assert all(scenario.name in listing for scenario in rt.course.SCENARIOS)


def test_a_copied_script_runs_alone_and_has_no_answers(command, tmp_path):
    assert command("gallery", "credit-extraction", "--copy", "mine", "--quick")[0] == 0
    script = tmp_path / "mine" / "credit_extraction.py"
    assert "QUICK = True" in script.read_text(encoding="utf-8")
    exercises = script.with_stem(f"{script.stem}_exercises").read_text(encoding="utf-8")
    assert "answer" not in exercises
    assert "quick=True" in exercises and "Write down your prediction" in exercises
    subprocess.run([sys.executable, "-X", "utf8", script], check=True, capture_output=True)
    assert (tmp_path / "redtab-gallery" / "credit-extraction" / "results.json").exists()


@pytest.mark.parametrize("half", [0, 1])
def test_every_notebook_executes_and_shows_its_results(tmp_path, half):
    """One kernel serves many notebooks, with its names cleared in between, to save start-ups."""
    names = [scenario.name for scenario in rt.course.SCENARIOS][half::2]
    files = rt.course.copy_gallery(tmp_path, names, quick=True, answers=True)
    notebooks = {path.stem: nbformat.read(path, 4) for path in files if path.suffix == ".ipynb"}
    joined = nbformat.v4.new_notebook()
    for notebook in notebooks.values():
        joined.cells += [nbformat.v4.new_code_cell("%reset -f"), *notebook.cells]
    for number, cell in enumerate(joined.cells):
        cell.id = str(number)
    nbclient.NotebookClient(
        joined, timeout=600, resources={"metadata": {"path": tmp_path}}
    ).execute()
    for name, notebook in notebooks.items():
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
        assert "<table" in shown or "<img" in shown, name
        assert "<img" in shown or name.endswith("exercises"), name
