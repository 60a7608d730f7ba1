"""Every kind of stored file: its format version, its JSON, and the migration of older ones."""

import json
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from redtab.core.errors import InputError
from redtab.core.exhibits import plain

VERSIONS = {"description": 1, "report": 2, "results": 2, "key": 1, "comparison": 1, "trial": 1}
_ESTIMATE_IN_1 = re.compile(r"(-?[\d.]+) \((-?[\d.]+) to (-?[\d.]+)(?:; ([\d,]+) of ([\d,]+))?\)")


def dump(kind: str, record: Any, indent: int | None = None) -> bytes:
    """A mapping or a dataclass as JSON, under the current version of its kind."""
    entries = _plain(record) | {"format_version": VERSIONS[kind]}
    return json.dumps(entries, ensure_ascii=False, indent=indent).encode(errors="backslashreplace")


def parse(kind: str, content: bytes, origin: object = "The file") -> dict[str, Any]:
    """A record of any released version, in the current one."""
    try:
        record = dict(json.loads(content))
        require_version(kind, record["format_version"], origin)
        if record["format_version"] == 1 and kind in ("report", "results"):
            _type_estimates(record)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{origin} is not a redtab {kind}, or is damaged.") from None
    return record | {"format_version": VERSIONS[kind]}


def require_version(kind: str, version: Any, origin: object) -> None:
    if version not in range(1, VERSIONS[kind] + 1):
        raise InputError(
            f"{origin} has format_version {version!r}, but this redtab reads {VERSIONS[kind]}. "
            "A newer one may open it."
        )


def _type_estimates(record: dict[str, Any]) -> None:
    """Version 1 held each estimate in a table as text."""

    def typed(cell: Any) -> Any:
        if not isinstance(cell, str) or not (parts := _ESTIMATE_IN_1.fullmatch(cell)):
            return cell
        numbers = (part and json.loads(part.replace(",", "")) for part in parts.groups())
        return dict(zip(("value", "low", "high", "count", "total"), numbers, strict=True))

    evidence = [table for finding in record.get("findings", ()) for table in finding["evidence"]]
    for table in (*evidence, *record.get("tables", ())):
        table["rows"] = [list(map(typed, row)) for row in table["rows"]]


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame | pd.Series):
        value = value.to_dict()
    if is_dataclass(value) or isinstance(value, Mapping):
        entries = value if isinstance(value, Mapping) else vars(value)
        return {str(key): _plain(item) for key, item in entries.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and np.isfinite(value).all():
        return value.tolist()
    return (
        list(map(_plain, value)) if isinstance(value, list | tuple | np.ndarray) else plain(value)
    )
