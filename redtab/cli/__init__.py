"""The command line. Each command parses its arguments, calls one function and prints.

A command imports what it needs when it runs, so that `--help` answers at once.
"""

import re
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout

import click

from redtab import __version__
from redtab.cli import audit, challenge, compare, fetch, gallery, init, scan
from redtab.cli.status import BAD_INPUT, BROKE, INTERRUPTED
from redtab.cli.terminal import Unbreakable, say
from redtab.core.errors import InputError, RedtabError

_COMMANDS = (
    *(gallery.gallery, fetch.fetch, init.init, audit.audit, audit.report, scan.scan),
    *(compare.compare, challenge.challenge, challenge.grade),
)


@click.group(commands=_COMMANDS, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(__version__, message="redtab %(version)s")
def redtab() -> None:
    """Attacks, defenses and audits for tabular models.

    Exit status: 0 ran; 1 a limit was broken or a trigger found; 2 bad input; 3 a check broke.
    """


def main() -> None:
    """Run a command. Bad input gets one line, never a traceback."""
    with redirect_stdout(Unbreakable(sys.stdout)), redirect_stderr(Unbreakable(sys.stderr)):
        sys.exit(_run())


def _run() -> int:
    try:
        _require_text(sys.argv[1:])
        # Status 1 means a finding, so neither Ctrl-C nor a crash may end with it.
        status = redtab(prog_name="redtab", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = BAD_INPUT
    except click.Abort:
        status = INTERRUPTED
    except (RedtabError, OSError, UnicodeEncodeError) as error:
        say(f"redtab: {error}", file=sys.stderr)
        status = BAD_INPUT
    except Exception:
        traceback.print_exc()
        status = BROKE
    return int(status)


def _require_text(arguments: list[str]) -> None:
    """Python keeps a byte that it cannot decode as a surrogate, which no report can hold."""
    for argument in arguments:
        if re.search("[\udc80-\udcff]", argument):
            raise InputError(f"{argument!a} is not text in this system's encoding. Rename it.")
