"""Spares Typer the values that need no check. It checks with Pydantic, whose import adds 0.05 s to every command."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from typer.core import TyperCommand, TyperGroup

from pipeline.api.command import alternatives


class PlainCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _pass_plain_values(ctx)
        return super().parse_args(ctx, args)


class PlainGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _pass_plain_values(ctx)
        return super().parse_args(ctx, args)


def _pass_plain_values(context: Any) -> None:
    """Defaults, text, paths and exact choices are plain. Typer takes the rest, and so words every error."""
    declared = inspect.signature(context.command.callback).parameters
    kinds = {name: alternatives(get_args(parameter.annotation)[0])[0] for name, parameter in declared.items()}
    for option in context.command.get_params(context):
        option.process_value = partial(_processed, option, kinds.get(option.name))


def _processed(option: Any, kind: Any, context: Any, value: Any) -> Any:
    if value is option.default and not option.required:
        return value
    return _plain(kind, value) or type(option).process_value(option, context, value)


def _plain(kind: Any, value: Any) -> Any:
    """The value as a `kind`, or None if it is not plain."""
    if get_origin(kind) is list and isinstance(value, list | tuple):
        items = [_plain(get_args(kind)[0], item) for item in value]
        return items if all(items) else None
    if not isinstance(value, str) or not value.isprintable():
        return None
    if get_origin(kind) is Literal:
        return value if value in get_args(kind) else None
    return kind(value) if kind in (str, Path) else None
