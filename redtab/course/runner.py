"""Running scenarios, and writing the gallery's front page."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib

from redtab.core import records
from redtab.core.arguments import checked
from redtab.core.errors import InputError, one_line, require_known
from redtab.core.files import check_writable, save_files
from redtab.core.workers import worker_pool
from redtab.course.catalog import SCENARIOS, Scenario
from redtab.course.page import DEFAULT_FOLDER, cached_domain, simulated_notice
from redtab.course.scripts import run_script
from redtab.domains.builtin import registry
from redtab.report.pages import fill


@dataclass(frozen=True)
class _Run:
    scenario: Scenario
    domain: str

    @property
    def folder(self) -> str:
        return self.scenario.folder(self.domain)


@checked
def run_gallery(
    names: Sequence[str] = (),
    out: Path | str = DEFAULT_FOLDER,
    *,
    quick: bool = False,
    domain: str | None = None,
    seed: int = 0,
    answers: bool = False,
) -> dict[str, str]:
    """Run the scenarios in `names` (by default all), and write their pages and index.html.

    With `answers`, their exercises are worked instead. Returns the pages that broke, with why.
    """
    out, runs = Path(out), _choose(names, domain, answers)
    check_writable(out, ["index.html"])
    remarks: dict[str, str] = {}
    by_domain: dict[str, list[_Run]] = {}
    for run in runs:
        check_writable(out / run.folder, ["index.html", "results.json", "thumbnail.svg"])
        if registry.usable(run.domain):
            by_domain.setdefault(run.domain, []).append(run)
        else:
            remarks[run.folder] = f"skipped: run `redtab fetch {run.domain}`"
            _tell(f"{run.folder}: {remarks[run.folder]}")
    for name in by_domain:
        if not registry.available(name):
            _tell(simulated_notice(name))
    # A domain's pages share a process, and so share the models that they have in common.
    # One starts with the later pages, and has compiled their searches before the others need them.
    batches = [batch if place else batch[::-1] for place, batch in enumerate(by_domain.values())]
    broken: dict[str, str] = {}
    for failures in worker_pool(max(1, len(by_domain)))(
        joblib.delayed(_run_pages)(batch, out, quick, seed, answers) for batch in batches
    ):
        broken |= failures
    remarks |= {folder: f"error: {why}" for folder, why in broken.items()}
    save_files(out, {"index.html": _front_page(out, remarks).encode()})
    return broken


def _choose(names: Sequence[str], domain: str | None, answers: bool) -> list[_Run]:
    every = [_Run(s, name) for s in SCENARIOS for name in s.domains[: 1 if answers else None]]
    require_known("scenario", names, [run.folder for run in every])
    require_known("domain", [domain] if domain else [], registry.NAMES)
    named = [run for run in every if not names or {run.scenario.name, run.folder} & set(names)]
    if chosen := [run for run in named if domain in (None, run.domain)]:
        return chosen
    raise InputError(f"None of those scenarios runs on {domain}.")


def _run_pages(
    runs: list[_Run], out: Path, quick: bool, seed: int, answers: bool
) -> dict[str, str]:
    broken = {}
    cached_domain(runs[0].domain)  # A bad data file is refused before any page starts.
    for run in runs:
        started = time.perf_counter()

        def announce(step: str, folder: str = run.folder) -> None:
            if not quick:
                _tell(f"{folder}: {step}")

        script = run.scenario.exercises if answers else run.scenario.script
        try:
            files = run_script(script, announce, DOMAIN=run.domain, QUICK=quick, SEED=seed)
        except InputError:
            raise
        except Exception as error:
            broken[run.folder] = one_line(error)
            _tell(f"{run.folder}: error: {broken[run.folder]}")
        else:
            save_files(out / run.folder, files)
            _tell(f"{run.folder}: done in {time.perf_counter() - started:.0f} s")
    return broken


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _front_page(out: Path, remarks: dict[str, str]) -> str:
    """A card for each scenario with a page in `out`, whichever run wrote it."""
    cards: list[dict[str, Any]] = []
    for scenario in SCENARIOS:
        entries = [_entry(out, _Run(scenario, domain), remarks) for domain in scenario.domains]
        if runs := [entry for entry in entries if entry]:
            title, summary = scenario.opening()
            cards.append({"name": scenario.name, "title": title, "summary": summary, "runs": runs})
    simulated = any(run.get("simulated") for card in cards for run in card["runs"])
    return fill("gallery.html", cards=cards, simulated=simulated)


def _entry(out: Path, run: _Run, remarks: dict[str, str]) -> dict[str, Any] | None:
    if run.folder in remarks:
        return {"domain": run.domain, "folder": None, "remark": f"({remarks[run.folder]})"}
    results_file, thumbnail = out / run.folder / "results.json", out / run.folder / "thumbnail.svg"
    if not results_file.exists():
        return None
    results = records.parse("results", results_file.read_bytes(), results_file)
    marks = ["simulated" if results["simulated"] else "real data", *["quick"] * results["quick"]]
    return {
        "domain": results["domain"],
        "folder": run.folder,
        "simulated": results["simulated"],
        "remark": f"({', '.join(marks)})",
        "thumbnail": thumbnail.read_bytes() if thumbnail.exists() else None,
    }
