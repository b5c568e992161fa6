"""The keys of a sweep file."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from pipeline.errors import InputError, did_you_mean
from pipeline.readers.sheets.cells import plain, quoted

Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Keyword = BeforeValidator(lambda value: plain(value) if isinstance(value, str) else value)


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _lower_case_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        lowered = {plain(key).replace("-", "_"): value for key, value in given.items()}
        if len(lowered) < len(given):
            raise ValueError("a key is given twice, in different letter case")
        return lowered


class Family(_Table):
    """Every other key is a column of a case or of a plan."""

    model_config = ConfigDict(extra="allow")

    name: str = Field(min_length=1, max_length=100)
    description: str = ""
    shapes: list[Any] | None = None
    file: str | None = None
    model: str | None = None
    samples: int | None = Field(None, ge=1)
    seed: int | None = None
    min_gflop: float = Field(0, ge=0)
    max_gflop: float = Field(math.inf, ge=0)


class ProgramSettings(_Table):
    """The [backend] table: the user's program, and how a vendor's simulator runs it."""

    name: Annotated[Literal["embedded", "npusim", "msprof"] | None, Keyword] = None
    program: Path | None = None  # Without one, each plan runs as its emitted kernel.
    args: list[str] | str = ""
    files: list[Path] = []
    tool: str | None = None
    tool_args: list[str] = []
    soc_version: str | None = None
    cores: str | None = None
    kernel: str | None = None
    env: dict[str, str] = {}
    timeout_s: float = Field(3600, gt=0, le=1e7)
    retries: int = Field(1, ge=0, le=10)
    max_jobs: int = Field(2, ge=1)
    accuracy_pattern: str = r"(?i)\[(?:pass|fail)\w*\]"


class SweepFile(_Table):
    name: str | None = Field(None, min_length=1)
    description: str = ""
    devices: Names = Field([], validation_alias=AliasChoices("devices", "device"))
    params: str | None = None
    top: int | None = Field(None, ge=0)
    max_events: int | None = Field(None, ge=1)
    seed: int = 0
    set: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    family: list[Family] = Field(min_length=1, max_length=1000, validation_alias=AliasChoices("family", "families"))
    backend: ProgramSettings | None = None


def checked_sweep_file(document: Mapping[str, Any], path: Path) -> SweepFile:
    try:
        return SweepFile.model_validate(document)
    except ValidationError as failure:
        # A misspelt key also shows as a missing one, which is the less useful half of the story.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    keys = [str(part + 1) if isinstance(part, int) else part for part in error["loc"] if "[" not in str(part)]
    if error["type"] == "extra_forbidden":
        known = (ProgramSettings if len(keys) > 1 else SweepFile).model_fields
        raise InputError(
            f"{', '.join([str(path), *keys[:-1]])}: unknown key {quoted(keys[-1])}{did_you_mean(keys[-1], known)}"
        )
    if keys == ["family"] and error["type"] in ("missing", "list_type", "too_short"):
        raise InputError(f"{path}: needs at least one [[family]] table, in double brackets")
    problem = "must be a table" if error["type"] == "model_type" else error["msg"].removeprefix("Value error, ")
    raise InputError(f"{path}, {' '.join(keys) or 'top level'}: {problem[0].lower()}{problem[1:]}")
