"""The command line. Each command parses its arguments, calls one function and prints.

A command imports what it needs when it runs, so that `--help` answers at once.
"""

import re
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout

import click

from redtab import __version__
from redtab.cli.checking import audit, compare, init, report, scan
from redtab.cli.options import BAD_INPUT, BROKE, INTERRUPTED, RAN
from redtab.cli.teaching import challenge, fetch, gallery, grade
from redtab.core.errors import InputError, RedtabError
from redtab.core.terminal import Unbreakable, say

_COMMANDS = (gallery, fetch, init, audit, report, scan, compare, challenge, grade)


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
        for argument in sys.argv[1:]:
            # Python keeps a byte that it cannot decode as a surrogate, which no report can hold.
            if re.search("[\udc80-\udcff]", argument):
                raise InputError(f"{argument!a} is not text in this system's encoding. Rename it.")
        # Status 1 means a finding, so neither Ctrl-C nor a crash may end with it.
        return redtab(prog_name="redtab", standalone_mode=False) or RAN
    except click.ClickException as error:
        error.show()
        return BAD_INPUT
    except click.Abort:
        return INTERRUPTED
    except (RedtabError, OSError, UnicodeEncodeError) as error:
        say(f"redtab: {error}", file=sys.stderr)
        return BAD_INPUT
    except Exception:
        traceback.print_exc()
        return BROKE
