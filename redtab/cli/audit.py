"""`redtab audit` and `redtab report`."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

import redtab as rt
from redtab.cli import options
from redtab.cli.status import BROKE, FOUND, RAN
from redtab.cli.terminal import say
from redtab.core.errors import one_line

_out = click.option(
    "--out",
    type=options.PATH,
    default="redtab-audit",
    help="The folder for report.html, .json and .xlsx.",
)


@click.command()
@options.data
@options.target
@options.positive
@click.option("--model", help="A model file, module:function, or a victim such as forest.")
@options.spec
@options.test
@options.time
@options.group
@click.option("--scores", help="A column of production scores, which the model must reproduce.")
@click.option("--show-values", is_flag=True, help="Do not round or withhold records' rare values.")
@click.option("--check", multiple=True, help="Only this check, or file.py:CHECK. Repeatable.")
@options.trust_pickle
@click.option("--jobs", default=1, help="Processes to run the checks in.")
@options.dask
@options.quick
@_out
@options.seed
def audit(
    model: str | None,
    spec: Path | None,
    check: tuple[str, ...],
    trust_pickle: bool,
    show_values: bool,
    jobs: int,
    dask: str | None,
    quick: bool,
    out: Path,
    seed: int,
    **table: Any,
) -> int:
    """Attack a model on your own table, and write a report to file.

    DATA is a table (CSV, TSV, Excel, Parquet or a Zeek log), or a description that names one.
    """
    from redtab.core.files import check_writable
    from redtab.report.record import FILES

    check_writable(out, list(FILES))
    domain = rt.domains.from_file(spec=spec, seed=seed, **table)
    named = {"the description": spec, "the model": model}
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    report = rt.audit(
        model and options.victim(model, trust_pickle),
        domain,
        quick=quick,
        checks=options.checks(check),
        jobs=jobs,
        dask=dask,
        seed=seed,
        show_values=show_values,
        files={role: Path(name) for role, name in named.items() if name and Path(name).is_file()},
        command=quote(["redtab", *sys.argv[1:]]),
        announce=lambda title: say(f"Checking: {title}", file=sys.stderr),
    )
    page = report.save(out)
    say(*(f"Assumed: {note}" for note in report.assumptions), report, f"Open {page}")
    if report.breaches:
        return FOUND
    return BROKE if any(finding.status == "error" for finding in report.findings) else RAN


@click.command()
@click.argument("record", type=options.PATH)
@_out
def report(record: Path, out: Path) -> int:
    """Draw an audit's page and workbook again. RECORD is its report.json."""
    try:
        say(f"Open {rt.Report.load(record).save(out)}")
    except rt.InputError:
        raise
    except (TypeError, ValueError) as error:
        # An edited record can have the right types, and still lack a cell or an estimate.
        raise rt.InputError(f"{record} is damaged. {one_line(error)}") from error
    return RAN
