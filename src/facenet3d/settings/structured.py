"""Checking plain values against a structured config: a dataclass, or the signature of a constructor."""

import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from facenet3d.core.errors import UsageError
from facenet3d.core.ranges import Range

Made = TypeVar("Made")
#: For each type of a setting: the values that will do, and its name in words.
_PLAIN: dict[Any, tuple[tuple[type, ...], str]] = {
    NoneType: ((NoneType,), "null"),
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    str: ((str,), "text"),
    Path: ((str, type(Path())), "a path"),
}


class _WrongValueError(UsageError):
    def __init__(self, key: str, wanted: str, value: object) -> None:
        super().__init__(f"{key} must be {wanted}, not {'null' if value is None else repr(value)}")
        self.key, self.wanted = key, wanted


def no_such_setting(key: str, known: Collection[str]) -> UsageError:
    if near := get_close_matches(key, known, 3, 0.7):
        return UsageError(f"there is no setting {key}. Did you mean {' or '.join(near)}?")
    beside = [each for each in known if each.rpartition(".")[0] == key.rpartition(".")[0]]
    return UsageError(f"there is no setting {key}" + (f". There are {', '.join(beside)}" if beside else ""))


def _any_of(hints: tuple, value: Any, key: str) -> Any:
    wanted = []
    for hint in hints:
        try:
            return checked(hint, None if value == "" and NoneType in hints else value, key)
        except _WrongValueError as error:
            if error.key != key:
                raise
            wanted.append(error.wanted)
    raise _WrongValueError(key, " or ".join(wanted), value)


def checked(hint: Any, value: Any, key: str) -> Any:
    """The value as its annotation has it. One of a type that no config can hold passes as it is."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        value = checked(parts[0], value, key)
        if failed := [each.words for each in parts[1:] if isinstance(each, Range) and not each.holds(value)]:
            raise _WrongValueError(key, failed[0], list(value) if isinstance(value, tuple) else value)
    elif origin in (Union, UnionType):
        return _any_of(parts, value, key)
    elif origin is list or (origin is tuple and parts[1:] == (...,)):
        if not isinstance(value, list | tuple):
            raise _WrongValueError(key, "a list, such as [a,b]", value)
        return origin(checked(parts[0], each, f"{key}.{k}") for k, each in enumerate(value))
    elif isinstance(hint, type) and is_dataclass(hint) and not isinstance(value, hint):
        return structured(hint, value, key)
    elif isinstance(hint, type) and hint in _PLAIN:
        if type(value) not in _PLAIN[hint][0]:
            raise _WrongValueError(key, _PLAIN[hint][1], value)
        return value if value is None else hint(value)
    return value


def parameters_of(target: Callable) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(target).parameters


def checked_arguments(target: Callable, values: Any, key: str = "") -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise _WrongValueError(key, "a group of settings", values)
    parameters, hints, prefix = parameters_of(target), {}, key and f"{key}."
    with suppress(NameError):  # A library may name types that it imports only for a type checker.
        annotated = target.__init__ if isinstance(target, type) and not is_dataclass(target) else target  # type: ignore[misc]
        hints = get_type_hints(annotated, include_extras=True)
    # nn.Module's own constructor has **kwargs, and refuses them itself.
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if unknown := [name for name in values if name not in parameters and not takes_any]:
        raise no_such_setting(f"{prefix}{unknown[0]}", [prefix + name for name in parameters])
    return {name: checked(hints.get(name), value, prefix + name) for name, value in values.items()}


def structured(schema: Callable[..., Made], values: Any, key: str = "", **given: Any) -> Made:
    """`schema(**values, **given)`. A value that it does not have, or that is wrong or missing, is refused by name."""
    arguments, prefix = checked_arguments(schema, values, key), key and f"{key}."
    if doubled := arguments.keys() & given.keys():
        raise no_such_setting(prefix + doubled.pop(), ())
    for name, each in parameters_of(schema).items():
        if each.default is each.empty and name not in arguments | given:
            raise UsageError(f"the setting {prefix}{name} is missing")
    return schema(**arguments, **given)
