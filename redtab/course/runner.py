"""Running scenarios, and writing the gallery's front page."""

import sys
import time
from collections import ChainMap
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import joblib

from redtab.core import records
from redtab.core.arguments import checked
from redtab.core.errors import InputError, one_line, require_known
from redtab.core.files import check_writable, save_files
from redtab.core.terminal import Unbreakable
from redtab.core.workers import worker_pool
from redtab.course.catalog import PAGES
from redtab.course.page import DEFAULT_FOLDER, cached_domain, simulated_notice
from redtab.course.scripts import run_script
from redtab.domains.builtin import registry
from redtab.report.pages import fill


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
    out, chosen = Path(out), _choose(names, domain, answers)
    check_writable(out, ["index.html"])
    remarks: dict[str, str] = {}
    by_domain: dict[str, list[str]] = {}
    for folder, name in chosen.items():
        check_writable(out / folder, ["index.html", "results.json", "thumbnail.svg"])
        if registry.usable(name):
            by_domain.setdefault(name, []).append(folder)
        else:
            remarks[folder] = f"skipped: run `redtab fetch {name}`"
            _tell(f"{folder}: {remarks[folder]}")
    for name in by_domain:
        if not registry.available(name):
            _tell(simulated_notice(name))
    # A domain's pages share a process, which reads its data once.
    # One starts with the later pages, and has compiled their searches before the others need them.
    batches = [batch if place else batch[::-1] for place, batch in enumerate(by_domain.values())]
    work = [joblib.delayed(_run_pages)(batch, out, quick, seed, answers) for batch in batches]
    broken = dict(ChainMap(*worker_pool(max(1, len(work)))(work)))
    remarks |= {folder: f"error: {why}" for folder, why in broken.items()}
    save_files(out, {"index.html": _front_page(out, remarks).encode()})
    return broken


def _choose(names: Sequence[str], domain: str | None, answers: bool) -> dict[str, str]:
    """The folders of the pages to run, and the domain of each. Exercises have one page each."""
    pages = {name: page for name, page in PAGES.items() if not answers or name == page[0].name}
    require_known("scenario", names, pages)
    require_known("domain", [domain] if domain else [], registry.NAMES)
    if chosen := {
        folder: name
        for folder, (scenario, name) in pages.items()
        if domain in (None, name) and (not names or {scenario.name, folder} & set(names))
    }:
        return chosen
    raise InputError(f"None of those scenarios runs on {domain}.")


def _run_pages(todo: list[str], out: Path, quick: bool, seed: int, answers: bool) -> dict[str, str]:
    broken = {}
    for folder in todo:
        scenario, domain = PAGES[folder]
        cached_domain(domain)  # A bad data file is refused before any page starts.
        script, started = scenario.exercises if answers else scenario.script, time.perf_counter()
        announce = None if quick else partial(_tell, f"{folder}:")
        try:
            files = run_script(script, announce, quick=quick, seed=seed, domain=domain)
        except InputError:
            raise
        except Exception as error:
            broken[folder] = one_line(error)
            _tell(f"{folder}: error: {broken[folder]}")
        else:
            save_files(out / folder, files)
            _tell(f"{folder}: done in {time.perf_counter() - started:.0f} s")
    return broken


def _tell(*words: str) -> None:
    """A worker has a stream of its own, and its pages must outlast a reader who leaves."""
    Unbreakable(sys.stderr).write(f"{' '.join(words)}\n")


def _front_page(out: Path, remarks: dict[str, str]) -> str:
    """A card for each scenario with a page in `out`, whichever run wrote it."""
    cards: dict[str, dict[str, Any]] = {}
    run: dict[str, Any]
    for folder, (scenario, domain) in PAGES.items():
        record, thumbnail = out / folder / "results.json", out / folder / "thumbnail.svg"
        if folder in remarks:
            run = {"domain": domain, "folder": None, "remark": f"({remarks[folder]})"}
        elif record.exists():
            run = records.parse("results", record.read_bytes(), record)
            marks = ["simulated" if run["simulated"] else "real data", *["quick"] * run["quick"]]
            run |= {"folder": folder, "remark": f"({', '.join(marks)})"}
            run["thumbnail"] = thumbnail.read_bytes() if thumbnail.exists() else None
        else:
            continue
        title, summary = scenario.opening()
        card = {"name": scenario.name, "title": title, "summary": summary, "runs": []}
        cards.setdefault(scenario.name, card)["runs"].append(run)
    simulated = any(run.get("simulated") for card in cards.values() for run in card["runs"])
    return fill("gallery.html", cards=cards.values(), simulated=simulated)
