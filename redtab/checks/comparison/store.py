"""Finished cells on disk, each under a key made from its data, its settings and the code."""

import functools
import gzip
import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib import metadata
from pathlib import Path

from redtab.checks.comparison.plan import Cell, Result, Size
from redtab.core.domain import Domain
from redtab.core.files import atomic
from redtab.core.fingerprint import fingerprint

FORMAT_VERSION = 1
_PACKAGE = Path(__file__).parents[2]
_COMPUTING = ("attacks", "checks/comparison", "core", "defenses", "models", "solver")
_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy", "xgboost", "xgboost-cpu")


@functools.cache
def code_version() -> str:
    """A hash of the source that computes a cell, and of the libraries' versions."""
    digest = hashlib.sha256()
    paths = (path for folder in _COMPUTING for path in (_PACKAGE / folder).rglob("*.py"))
    for path in sorted(paths, key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    for name in _LIBRARIES:
        digest.update(
            "".join(found.version for found in metadata.distributions(name=name)).encode()
        )
    return digest.hexdigest()


class Store:
    """One gzipped JSON file a cell. A file appears whole, so runs may share the folder."""

    def __init__(self, folder: Path, domains: Mapping[str, Domain], size: Size) -> None:
        self.folder = folder
        self._inputs = {name: _inputs(domain, size) for name, domain in domains.items()}

    def get(self, cell: Cell) -> Result | None:
        """The stored result. One that is missing or damaged is simply worked out again."""
        try:
            stored = json.loads(gzip.decompress(self._path(cell).read_bytes()))
            return Result(stored["status"], tuple(stored["values"]), stored["message"])
        except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError):
            return None

    def put(self, cell: Cell, result: Result) -> None:
        """Keep a result. An error is not kept, since its cause may be gone by the next run."""
        if result.status != "error":
            record = {"format_version": FORMAT_VERSION, "cell": asdict(cell), **vars(result)}
            with atomic(self._path(cell)) as draft:
                draft.write_bytes(gzip.compress(json.dumps(record).encode(), 1, mtime=0))

    def _path(self, cell: Cell) -> Path:
        key = repr(replace(cell, domain=self._inputs[cell.domain]))
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json.gz"


def _inputs(domain: Domain, size: Size) -> str:
    data = (fingerprint(domain.train), fingerprint(domain.test), domain.target, domain.positive)
    rules = (domain.schema, domain.threat, domain.decision, domain.trigger)
    text = repr((FORMAT_VERSION, code_version(), size, data, rules))
    return hashlib.sha256(text.encode()).hexdigest()
