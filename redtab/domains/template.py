"""The commented description file that `redtab init` writes."""

import json
import os
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from redtab.core.arrays import EXACT_FLOATS
from redtab.core.column import Column
from redtab.domains.description import FORMAT_VERSION, Section
from redtab.domains.own_file import Described

_LISTED_LEVELS = 50
_TOML_TYPES = {str, int, float, bool}
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def template(found: Described, folder: Path) -> str:
    """TOML that gives the same domain again, with paths as seen from `folder`."""
    domain, stated = found.domain, found.description
    data, schema = stated.data, domain.schema
    files = stated.file.model_dump(exclude_none=True)
    files |= {key: _relative(files[key], folder) for key in ("path", "test") if key in files}
    numbers = [column.name for column in schema if column.numeric] or ["a", "b"]
    first, last = (n if n.isidentifier() else f"`{n}`" for n in (numbers[0], numbers[-1]))
    limits, changes = stated.constraints, stated.changes
    lines = [
        *_comment("What redtab inferred about this table. Add what only you know."),
        *(line for note in domain.notes for line in _comment(f"- {note}")),
        f"format_version = {FORMAT_VERSION}",
        _pair("name", domain.name),
        "\n[file]",
        *toml_lines(files),
        "\n[data]",
        _pair("target", domain.target),
        _pair("positive", domain.positive) + "  # the adverse outcome",
        *([_pair("names", data.names)] if data.names else []),
        *_comment("Columns that are not features. To use one after all, move it to keep."),
        "ignore = [",
        *(f"    {_value(n)},  # {found.set_aside.get(n, 'as you asked')}" for n in data.ignore),
        "]",
        _pair("keep", data.keep),
        *_pairs(data, "family", "source", "sensitive", "scores"),
        "\n[split]",
        *_comment("At random, unless you name a time or a group column, or a test file above."),
        *_pairs(stated.split),
        "\n[decision]",
        *_comment("When a row is flagged. Give one of these."),
        "# threshold = 0.5\n# alerts = 100\n# false_positive_rate = 0.01",
        *_pairs(stated.decision),
        "\n[columns]",
        *_comment(
            'What a valid record holds. Make a column of codes kind = "category", and list '
            "values that are not amounts as in special = [-9]."
        ),
        *(_pair(c.name, _entries(c) | _stated(stated.columns.get(c.name))) for c in schema),
        "\n[constraints]",
        f"# {_pair('rules', [f'{first} <= {last}'])}",
        f"# {_pair('derived', {'ratio': f'{first} / {last}'})}",
        *(_pairs(limits, "rules") if limits.rules else ()),
        *(_pairs(limits, "derived") if limits.derived else ()),
        *_pairs(limits, "one_hot"),
        *([] if stated.trigger is None else ["\n[trigger]", *toml_lines(stated.trigger)]),
        "",
        *_comment(
            "What an attacker may change. As long as this section is off, that is everything, "
            "which overstates the risk. Turn on its heading and the columns within an attacker's "
            'reach. Options: direction ("up", "down", "both"), low, high, distance, levels, cost, '
            "fill, blank."
        ),
        "# [changes]" if changes is None else "[changes]",
        *(_pair(n, change.model_dump(exclude_none=True)) for n, change in (changes or {}).items()),
        *(f"# {_pair(c.name, _change(c))}" for c in schema if c.name not in (changes or ())),
        "\n[limits]",
        *_comment("The audit exits with 1 if one of these is broken."),
        '# severity = "medium"',
        *toml_lines(stated.limits),
    ]
    return "\n".join(lines) + "\n"


def _entries(column: Column) -> dict[str, Any]:
    entries: dict[str, Any] = {"kind": column.kind}
    if column.numeric:
        whole = column.kind == "integer" and max(abs(column.low), abs(column.high)) < EXACT_FLOATS
        entries |= {"low": column.low, "high": column.high}
        entries |= {"low": int(column.low), "high": int(column.high)} if whole else {}
        if column.kind == "real" and column.decimals is not None:
            entries["decimals"] = column.decimals
        if column.special:
            entries["special"] = list(column.special)
    elif len(column.levels) <= _LISTED_LEVELS and {*map(type, column.levels)} <= _TOML_TYPES:
        entries["levels"] = list(column.levels)
    return entries | ({"gaps": True} if column.gaps else {})


def _stated(section: Section | None) -> dict[str, Any]:
    return {} if section is None else section.model_dump(exclude_defaults=True)


def _change(column: Column) -> dict[str, Any]:
    return {"direction": "both", "cost": 1} if column.numeric else {"cost": 1}


def _relative(path: str, folder: Path) -> str:
    try:
        return PurePath(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()
    except ValueError:  # On another Windows drive.
        return Path(path).resolve().as_posix()


def _pairs(section: Section, *keys: str) -> list[str]:
    return toml_lines(section.model_dump(include=set(keys) or None, exclude_none=True))


def toml_lines(entries: Mapping[str, Any]) -> list[str]:
    """Each entry as one line of TOML."""
    return [_pair(key, value) for key, value in entries.items()]


def _pair(key: str, value: Any) -> str:
    return f"{key if _BARE_KEY.fullmatch(key) else _value(key)} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pair(key, item) for key, item in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        # JSON's escapes are valid in every version of TOML.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value).lower()


def _comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return [f"# {line}" for line in textwrap.wrap(printable, 98)]
