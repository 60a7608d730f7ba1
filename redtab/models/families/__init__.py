"""The kinds of model that redtab knows. Each file here registers the family of one library."""

import functools
import importlib
import pkgutil
from typing import Any

from redtab.core.errors import InputError
from redtab.models.families.base import Family
from redtab.models.families.generic import Generic

_registered: list[type[Family]] = []


def register(family: type[Family]) -> type[Family]:
    """Add a subclass of `Family`, which is then asked before the others. Works as a decorator."""
    if not (isinstance(family, type) and issubclass(family, Family)):
        raise InputError(f"Register a subclass of rt.models.Family, not {family!r}.")
    if family not in _registered:
        _registered.insert(0, family)
    return family


def families() -> list[type[Family]]:
    """Users' families, and then the built-in ones. Of each, the last registered comes first."""
    _import_built_in()
    return sorted(_registered, key=lambda family: family.__module__.startswith(__name__))


@functools.cache
def _import_built_in() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")


def family_of(model: Any) -> Family:
    """`model` in the first family that recognises it."""
    return next((family for family in families() if family.recognises(model)), Generic)(model)


def libraries() -> set[str]:
    """The packages whose models are known to give the same answer each time."""
    return {"redtab", *(family.library for family in families())}


def has_own_code(part: Any, *methods: str) -> bool:
    """Whether one of `methods` comes from outside the libraries whose behaviour is known."""
    known = {"imblearn", *libraries()}
    kinds = [kind for kind in type(part).__mro__ if kind.__module__.partition(".")[0] not in known]
    return any(name in getattr(own, "__dict__", ()) for own in (part, *kinds) for name in methods)
