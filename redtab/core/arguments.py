"""Checking what callers pass in, so that a slip gets one clear line."""

import dataclasses
import functools
import inspect
import math
import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import pandas as pd
from pydantic_core import CoreSchema, SchemaValidator, ValidationError
from pydantic_core import core_schema as cs

from redtab.core.errors import InputError, unknown

Count = Annotated[int, "from 1 up"]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_HINTS = {
    "a Domain": " Make one with rt.domains.from_frames(train, test, target=...).",
    "a Trigger": " Make one with rt.Trigger({column: value}).",
}


def checked(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Hold a public function's arguments to their annotations.

    An `int` is never negative, nor a `Count` 0, and either may come as 40.0. A `float` is never
    NaN. Any collection may stand for another. Free text and paths are left to the function.
    """
    names = list(inspect.signature(function).parameters)

    def check(name: str, value: Any) -> Any:
        rule = _rules(function).get(name)
        return _validated(name, value, *rule) if rule else value

    @functools.wraps(function)
    def wrapper(*given: Any, **named: Any) -> _Result:
        in_order = [*map(check, names, given), *given[len(names) :]]
        return function(*in_order, **{name: check(name, value) for name, value in named.items()})

    return wrapper


def require_fields(record: Any) -> None:
    """Hold a dataclass's fields to their annotations, down to a tuple's or a mapping's members."""
    for name, rule in _rules(record.__class__).items():
        value = getattr(record, name)
        # Pydantic would report an error inside a generator as one of its own.
        value = tuple(value) if isinstance(value, Iterator) else value
        object.__setattr__(record, name, _validated(name, value, *rule))


def require_rows(rows: object, what: str = "rows") -> None:
    """Refuse anything but a frame whose columns each have a name of their own."""
    if not isinstance(rows, pd.DataFrame):
        raise InputError(f"The {what} must be a DataFrame, not {_shown(rows)}.")
    if not rows.columns.is_unique:
        twice = rows.columns[rows.columns.duplicated()][0]
        raise InputError(f"The {what} have two columns named {twice!r}.")


def require_threshold(threshold: float) -> None:
    """Refuse a threshold that is not on the scale of scores. One just over 1 flags nothing."""
    if not 0 < threshold <= math.nextafter(1, 2):
        raise InputError(f"The threshold must be above 0 and at most 1, not {threshold}.")


def one_or_many(names: Any) -> list[Any]:
    """A list of names, where a caller may give one name by itself."""
    return [names] if isinstance(names, str) else list(names)


@functools.cache
def _rules(owner: Any) -> dict[str, tuple[Any, SchemaValidator]]:
    """The annotation and the validator of each argument or field that is checked."""
    deep = dataclasses.is_dataclass(owner)
    kinds = {f.name: f.type for f in dataclasses.fields(owner)} if deep else owner.__annotations__
    return {n: (k, SchemaValidator(s)) for n, k in kinds.items() if (s := _schema(k, deep))}


def _validated(name: str, value: Any, annotation: Any, validator: SchemaValidator) -> Any:
    if isinstance(value, pd.DataFrame):
        require_rows(value, f"rows in `{name}`")
    try:
        return validator.validate_python(value)
    except ValidationError as error:
        problems = error.errors()
    for part in (annotation, *get_args(annotation)):
        if get_origin(part) is Literal:
            raise unknown(name, value, get_args(part))
    wanted = dict.fromkeys("a list" if p["type"] == "tuple_type" else p["msg"] for p in problems)
    slip, hint = problems[0]["input"], _HINTS.get(problems[0]["msg"], "")
    lead = "" if slip is value else "Each of "
    raise InputError(f"{lead}`{name}` must be {' or '.join(wanted)}, not {_shown(slip)}.{hint}")


def _schema(annotation: Any, deep: bool) -> CoreSchema | None:
    """What an annotation allows, with its members if `deep`. None allows anything."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if hasattr(kind, "__value__"):  # NumPy's NDArray is an alias from Python 3.12 on.
        return _schema(kind.__value__, deep)
    if kind in (Union, UnionType):
        choices: list[Any] = [_schema(part, deep) for part in parts if part is not NoneType]
        either: Any = cs.union_schema(choices, mode="left_to_right") if all(choices) else None
        return cs.nullable_schema(either) if either and NoneType in parts else either
    if kind is Literal:
        return cs.literal_schema(list(parts))
    if deep and kind is tuple:
        return cs.tuple_variable_schema(_schema(parts[0], deep))
    if kind is int or annotation == Count:
        least = int(annotation == Count)
        return _instance(Real, f"a whole number from {least} up", cs.int_schema(ge=least))
    if kind in (Any, bool, str, os.PathLike) or not isinstance(kind, type):
        return None
    if kind is float:
        return _instance(Real, "a number", _unchanged(cs.float_schema(ge=-math.inf)))
    if issubclass(kind, Mapping):
        members = cs.dict_schema(None, _schema(parts[1], deep) if deep else None)
        entries = _unchanged(cs.no_info_before_validator_function(dict, members))
        return cs.chain_schema([_instance((Mapping, pd.Series), "a mapping"), *[entries] * deep])
    general = kind.__module__.startswith(("builtins", "collections", "numpy"))
    if general and issubclass(kind, Iterable):
        return _instance(Iterable, "a list")
    name = "function" if kind.__name__ == "Callable" else kind.__name__
    return _instance(kind, f"{'an' if name[0] in 'AEIOU' else 'a'} {name}")


def _instance(kind: Any, wanted: str, *then: CoreSchema) -> CoreSchema:
    steps = cs.chain_schema([cs.is_instance_schema(kind), *then])
    return cs.custom_error_schema(steps, "argument", custom_error_message=wanted)


def _unchanged(schema: CoreSchema) -> CoreSchema:
    return cs.no_info_wrap_validator_function(lambda v, validate: (validate(v), v)[1], schema)


def _shown(value: Any) -> str:
    plain = isinstance(value, Real | str | None)
    return reprlib.repr(value) if plain else f"an object of type {type(value).__name__}"
