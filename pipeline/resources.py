"""The files of sql/ and configs/, wherever the package is installed."""

import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any


def config_path(name: str) -> Path:
    return Path(str(files("pipeline.configs"))) / name


def sql_path(name: str) -> Path:
    return Path(str(files("pipeline.sql"))) / name


@cache
def read_config(name: str) -> dict[str, Any]:
    """A bundled TOML file. The result is shared, so callers must not change it."""
    return tomllib.loads(config_path(name).read_text(encoding="utf-8"))


@cache
def read_sql(name: str) -> str:
    return sql_path(name).read_text(encoding="utf-8")
