"""Printing text that may hold a user's own names and values."""

import errno
import os
import re
import sys
from typing import Any, TextIO

# Control characters other than the line break, and the marks that reorder text.
_COMMANDS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Unbreakable:
    """A stream whose reader may leave, as `head` does, without ending the command."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            # Windows reports a closed pipe as an invalid argument.
            if error.errno not in (errno.EPIPE, errno.EINVAL):
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)


def say(*lines: object, file: TextIO | None = None) -> None:
    """Print `lines`. What would command the terminal, or cannot be encoded for it, is escaped."""
    stream = file or sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    text = _COMMANDS.sub(lambda found: ascii(found[0])[1:-1], "\n".join(map(str, lines)))
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
