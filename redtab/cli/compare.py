"""`redtab compare`."""

from pathlib import Path
from typing import Any

import click

import redtab as rt
from redtab.cli import options
from redtab.cli.status import BROKE, RAN
from redtab.cli.terminal import say

Names = tuple[str, ...]


@click.command()
@click.argument("domains", nargs=-1)
@click.option("--attack", multiple=True, help="Only this check, or file.py:CHECK. Repeatable.")
@click.option("--defense", multiple=True, help="Only this defense, or none. Repeatable.")
@click.option("--victim", multiple=True, help="Only this victim or model file. Repeatable.")
@options.trust_pickle
@click.option("--seeds", default=3, help="How often each trial is repeated.")
@options.quick
@click.option(
    "--out",
    type=options.PATH,
    default="redtab-compare",
    help="The folder for the page, the table and the finished trials.",
)
@click.option("--jobs", type=int, help="Processes; by default one a core.")
@options.dask
@options.seed
def compare(
    domains: Names, attack: Names, defense: Names, victim: Names, out: Path, **settings: Any
) -> int:
    """Run the same attacks and defenses across domains. A stopped run resumes.

    DOMAINS are built-in names or description files; by default all that are built in.
    """
    trust = settings.pop("trust_pickle")
    result = rt.compare(
        domains or None,
        attacks=options.checks(attack),
        defenses=defense or None,
        victims={name: options.victim(name, trust) for name in victim} or None,
        out=out,
        **settings,
    )
    failed = result.table["message"][result.table["status"] == "error"]
    say(*result.notes, result, *(f"Error: {message}" for message in failed.unique()))
    say(f"Worked out {result.computed:,} cells and reused {result.reused:,}.")
    say(f"Open {out / 'index.html'}")
    return BROKE if len(failed) else RAN
