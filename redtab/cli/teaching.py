"""The commands for a course: `gallery`, `fetch`, `challenge` and `grade`."""

from pathlib import Path
from typing import Any

import click

import redtab as rt
from redtab.cli import options
from redtab.cli.options import BROKE, PATH, RAN, SEED, Names
from redtab.core.terminal import say


@click.command()
@click.argument("names", nargs=-1)
@options.quick
@click.option("--list", "list_only", is_flag=True, help="List the scenarios.")
@click.option("--out", type=PATH, help="The folder; by default redtab-gallery.")
@click.option("--domain", help="Run on this domain only.")
@click.option("--copy", type=PATH, help="Do not run: copy scripts and notebooks here.")
@click.option("--answers", is_flag=True, help="Work the exercises, or keep the answers in a copy.")
@options.seed
def gallery(names: Names, list_only: bool, out: Path | None, copy: Path | None, **how: Any) -> int:
    """Run the scenarios, and write them as web pages. Give NAMES to run only some."""
    if list_only:
        for scenario in rt.course.SCENARIOS:
            say(f"{scenario.name:20}{', '.join(scenario.domains):24}{scenario.opening()[0]}")
        return RAN
    if copy:
        files = rt.course.copy_gallery(copy, names, quick=how["quick"], answers=how["answers"])
        say(f"Wrote {len(files)} scripts and notebooks to {copy}")
        return RAN
    out = out or Path("redtab-answers" if how["answers"] else "redtab-gallery")
    broken = rt.course.run_gallery(names, out, **how)
    say(f"Open {out / 'index.html'}")
    return BROKE if broken else RAN


@click.command()
@click.argument("names", nargs=-1)
def fetch(names: Names) -> None:
    """Download the real data sets into your cache.

    NAMES are credit, flows or nsl-kdd; by default all three.
    """
    failures = []
    for name in names or rt.domains.NAMES:
        try:
            for path in rt.domains.fetch(name):
                say(f"{name}: {path}")
        except rt.InputError as error:
            failures.append(str(error))
    if failures:
        raise rt.InputError(" ".join(failures))


@click.command()
@options.out("redtab-challenge", "both")
@click.option("--domain", default="credit", help="credit, flows or nsl-kdd.")
@click.option("--count", default=80, help="How many rows to poison.")
@click.option("--real", is_flag=True, help="Use real data, whose original students can find.")
@click.option("--seed", type=SEED, help="Keep it secret. By default it is drawn.")
def challenge(out: Path, domain: str, count: int, real: bool, seed: int | None) -> None:
    """Make a poisoned handout for students, and its key."""
    simulated = False if real else None
    seed = rt.course.make_challenge(out, domain, count=count, simulated=simulated, seed=seed)
    say(f"Hand out {out / 'handout'}. Keep {out / 'key'} and the seed, {seed}, to yourself.")


@click.command()
@click.argument("key", type=PATH)
@click.option("--suspects", type=PATH, help="The ids of suspect rows.")
@click.option("--examples", type=PATH, help="The edited targets.csv.")
def grade(key: Path, suspects: Path | None, examples: Path | None) -> None:
    """Score a student's suspect rows or adversarial rows.

    KEY is the challenge's key folder.
    """
    if not suspects and not examples:
        raise rt.InputError("Give --suspects, --examples or both.")
    if suspects:
        say(rt.course.grade_suspects(key, suspects).to_string(float_format="{:.3f}".format))
    if examples:
        table = rt.course.grade_examples(key, examples)
        say(table.to_string(float_format="{:.3g}".format, na_rep=""))
        say(f"Points: {table['points'].sum():.1f} of {len(table)}")
