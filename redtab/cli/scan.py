"""`redtab scan`."""

from pathlib import Path
from typing import Any

import click

from redtab.cli import options
from redtab.cli.status import FOUND, RAN
from redtab.cli.terminal import say


@click.command()
@options.data
@options.target
@options.positive
@options.spec
@click.option("--ignore", multiple=True, help="A column that the model will not read. Repeatable.")
@click.option(
    "--out",
    type=options.PATH,
    default="redtab-scan",
    help="The folder for the suspects and the cleaned copy.",
)
def scan(out: Path, **stated: Any) -> int:
    """Look for poison in a training file, and write a clean copy.

    DATA is a table (CSV, TSV, Excel, Parquet or a Zeek log), or a description that names one.
    """
    from redtab.checks.cleaning import clean_file
    from redtab.domains.own_file import request

    result = clean_file(request(**stated), out)
    lines = [f"Assumed: {note}" for note in result.notes]
    for trigger in result.scan.triggers:
        lines += [
            f"Trigger: {trigger}",
            f"  {len(trigger.rows):,} rows with it are labelled {trigger.label}, and "
            f"{trigger.exceptions:,} otherwise, where {trigger.expected:,.0f} were expected "
            f"(p = {trigger.p_value:.1g}).",
            *(f"  Evidence: {sign}." for sign in trigger.evidence),
        ]
    flagged = result.scan.flagged
    if not result.scan.triggers:
        lines.append(f"No trigger found in {len(flagged):,} rows. That is no proof of clean data.")
    lines += [
        f"Kept {count:,} rows that {doubt}, but carry no trigger."
        for doubt, count in result.kept.items()
        if count
    ]
    lines.append(f"The cleaned copy leaves out {flagged.sum():,} of {len(flagged):,} rows.")
    lines.append(f"Wrote {', '.join(map(str, result.files))}")
    say(*lines)
    return FOUND if result.scan.triggers else RAN
