"""A function's signature declares each of its options once, for Python and for the command line."""

import inspect
import logging
import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, wraps
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from pipeline.errors import InputError
from pipeline.file_guard import guarded
from pipeline.given_table import GivenTable, given_table

Result = TypeVar("Result")
_WANTED = {Path: "a path", str: "text", int: "a whole number", float: "a number", bool: "True or False"}

logging.getLogger("npupipe").addHandler(logging.NullHandler())  # Silent until the caller sets up logging.


class Option(NamedTuple):
    """Goes in `Annotated[type, Option(...)]`. The command line parses the first type of a union.

    A parameter before the `*` is an argument there, and one after it is an option.
    """

    help: str
    metavar: str | None = None
    min: float | None = None
    max: float | None = None
    flags: tuple[str, ...] = ()  # Only where they are not just the parameter's name.


def command(function: Callable[..., Result]) -> Callable[..., Result]:
    """Checks a Python caller's values and converts them to the declared types, as the command line's parser does."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Result:
        if "set" in options and "overrides" not in options:  # The option's name on the command line.
            options["overrides"] = options.pop("set")
        given = signature.bind(*arguments, **options)
        for name, value in given.arguments.items():
            if declared := get_args(signature.parameters[name].annotation):
                given.arguments[name] = _converted(name, value, *declared)
        with running(dict.fromkeys(signature.parameters) | given.arguments):
            result = function(*given.args, **given.kwargs)
            for name, member in vars(type(result)).items():
                if isinstance(member, cached_property):  # Read on use, and the lake may change before that.
                    getattr(result, name)
        return result

    return checked


@contextmanager
def running(arguments: Mapping[str, object]) -> Iterator[None]:
    """Around every command: its output stays off its input, and an error from a damaged lake names the file."""
    with ExitStack() as stack:
        stack.enter_context(guarded(arguments))
        if "lake" in arguments:
            from pipeline.lake.damage import naming_damage

            stack.enter_context(naming_damage())
        yield


def alternatives(declared: Any) -> tuple[Any, ...]:
    return get_args(declared) if get_origin(declared) in (Union, UnionType) else (declared,)


def _converted(name: str, value: Any, declared: Any, option: Option) -> Any:
    kinds = alternatives(declared)
    kind = get_origin(kinds[0]) or kinds[0]
    if object in kinds or (value is None and type(None) in kinds):  # With `object`, the function does the check.
        return value
    if kind is list:  # One value may stand alone, and a list of dicts is one table.
        is_rows = isinstance(value, list) and any(isinstance(row, Mapping) for row in value)
        is_several = isinstance(value, list | tuple | Iterator) and not is_rows
        return [_converted(name, item, get_args(kinds[0])[0], option) for item in (value if is_several else [value])]
    if kind in (Path, str) and isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        text = os.path.expanduser(text) if kind is Path or text.startswith("~/") else text  # noqa: PTH111 - may be a name
        return kind(text)
    if GivenTable in kinds:
        return given_table(name, value)
    low, high = option.min or 0, option.max or float("inf")
    if kind in (int, float) and isinstance(value, Integral if kind is int else Real) and low <= kind(value) <= high:
        return kind(value)
    if kind is bool and not isinstance(value, Iterable) and value in (True, False):
        return bool(value)
    if kind is Literal and str(value).lower() in get_args(kinds[0]):
        return str(value).lower()
    wanted = _WANTED.get(kind) or f"one of {', '.join(get_args(kinds[0]))}"
    limits = (f" from {low} to {high}" if option.max else f" of {low} or more") * (kind in (int, float))
    raise InputError(f"{name} must be {wanted}{limits}, not {reprlib.repr(value)}")
