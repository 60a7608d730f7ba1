"""Opening a user's model: a native file, a skops file, a pickle, or `module:function`."""

import importlib
import json
import operator
import os
import re
import runpy
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib

from redtab.core.errors import ModelError, RedtabError, one_line, require_known
from redtab.models.damage.in_lightgbm import check_lightgbm
from redtab.models.damage.in_sklearn import check_sklearn
from redtab.models.damage.in_xgboost import check_xgboost
from redtab.models.skops_types import ordinary_types

MAX_BYTES = 4 * 2**30
_REFERENCE = re.compile(r"(.+\.py|[\w.]+):([^\W\d][\w.]*)")
_PICKLE_STARTS = (b"\x80", b"x", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"]\0\0", b'\x04"M', b"cc", b"(")


def load(source: str | os.PathLike[str], trust_pickle: bool = False) -> Any:
    """The model in a file, or the object that `module:name` or `file.py:name` refers to.

    A file's kind is told from its contents. A pickle or joblib file runs code when it is opened,
    so it needs `trust_pickle`, and so does a skops file that holds unusual types.
    """
    path, reference = Path(source), _REFERENCE.fullmatch(os.fspath(source))
    try:
        if not path.is_file() and reference:
            return _import(*reference.groups())
        if not path.is_file():
            raise ModelError("There is no such file. Name a function as module:function.")
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"The file is past the limit of {MAX_BYTES:,} bytes.")
        return _open(path, trust_pickle)
    except RedtabError as error:
        raise ModelError(f"{source}: {error}") from None
    except (Exception, SystemExit) as error:
        raise ModelError(f"{source}: The model cannot be loaded. {one_line(error)}") from error


def _open(path: Path, trust_pickle: bool) -> Any:
    data = path.read_bytes()
    text = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    if text.startswith(b"{") and b"learner" in text[:200]:
        return _xgboost(text)
    if re.match(rb"tree\r?\n", text):
        return _lightgbm(text.decode().replace("\r\n", "\n"))
    if data.startswith(b"PK"):
        return _skops(path, trust_pickle)
    if path.suffix == ".py":
        raise ModelError(f"Name the function too, as in {path.name}:score.")
    if not data.startswith(_PICKLE_STARTS):
        raise ModelError(
            "This is not a model saved by XGBoost's or LightGBM's save_model, skops or pickle."
        )
    if not trust_pickle:
        raise ModelError(
            "A pickle runs code when it is opened. If you trust its author, pass --trust-pickle "
            "(trust_pickle=True in Python)."
        )
    with _importing_from(Path.cwd()):
        return joblib.load(path)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """An installed command does not look for modules in the current folder by itself."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _import(module: str, name: str) -> Any:
    if module.endswith(".py") and Path(module).is_file():
        with _importing_from(Path(module).resolve().parent):
            found = runpy.run_path(module, run_name=Path(module).stem)
    else:
        with _importing_from(Path.cwd()):
            found = vars(importlib.import_module(module.removesuffix(".py")))
    first, _, rest = name.partition(".")
    require_known("name", [first], [key for key in found if not key.startswith("__")])
    return operator.attrgetter(rest)(found[first]) if rest else found[first]


def _xgboost(data: bytes) -> Any:
    import xgboost

    check_xgboost(data)
    booster = xgboost.Booster(model_file=bytearray(data))
    booster.save_config()  # XGBoost checks its settings only when they are first used.
    return booster


def _lightgbm(text: str) -> Any:
    try:
        import lightgbm
    except ImportError:
        raise ModelError("This is a LightGBM model. Install redtab[lightgbm].") from None
    check_lightgbm(text)
    # With the sizes, trees are parsed on threads where any fault ends the process.
    booster = lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))
    booster.dump_model(num_iteration=1)  # Scoring needs this, and a garbled name breaks it.
    return booster


def _skops(path: Path, trust_all: bool) -> Any:
    import skops.io

    with zipfile.ZipFile(path) as archive:
        if "schema.json" not in archive.namelist():
            raise ModelError("This zip is not a skops file. Load it in a function of your own.")
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ModelError(f"The file unpacks to more than the limit of {MAX_BYTES:,} bytes.")
        boosters = list(_boosters(json.loads(archive.read("schema.json")), archive))
    types = skops.io.get_untrusted_types(file=path)
    if not trust_all and (unusual := sorted(set(types) - ordinary_types())):
        raise ModelError(
            f"The file holds {', '.join(unusual[:3])}, which could run code. If you trust its "
            "author, pass --trust-pickle (trust_pickle=True in Python)."
        )
    # Each library parses its booster while skops builds the model, so these checks come first.
    for booster in boosters:
        if isinstance(booster, bytes):
            check_xgboost(booster)
        else:
            _lightgbm(booster)
    with _importing_from(Path.cwd()):
        model = skops.io.load(path, trusted=types)
    check_sklearn(model)
    return model


def _boosters(part: Any, archive: zipfile.ZipFile) -> Iterator[bytes | str]:
    """The XGBoost buffers and LightGBM texts in a part of a skops file's schema."""
    if isinstance(part, dict) and part.get("__loader__") == "ObjectNode":
        kind = f"{part['__module__']}.{part['__class__']}"
        if kind in ("xgboost.core.Booster", "lightgbm.basic.Booster"):
            state = part["content"]["content"]
            handle = state.get("_handle") or state["handle"]
            if "file" in handle:
                yield archive.read(handle["file"])
            elif (text := json.loads(handle["content"])) is not None:
                yield text
    if isinstance(part, dict | list):
        for child in part.values() if isinstance(part, dict) else part:
            yield from _boosters(child, archive)
