"""What a sweep is to run: from a sweep file, the name of a bundled one, or a file of cases or plans."""

import math
import re
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pipeline.bmm.cases import CASES
from pipeline.errors import InputError, did_you_mean
from pipeline.file_guard import reads
from pipeline.given_table import GivenTable
from pipeline.hardware.devices import load_device
from pipeline.hardware.parameters import NAMED_SETS, checked_values
from pipeline.readers.cases.plan_fields import plan_names
from pipeline.readers.cases.read import no_chip_error, read_cases
from pipeline.readers.cases.rules import MAX_CASES, distinct_ids
from pipeline.readers.sheets.equal_rows import equal_rows
from pipeline.readers.sweeps.families import Expansion, with_family
from pipeline.readers.sweeps.schema import ProgramSettings, SweepFile, checked_sweep_file
from pipeline.resources import config_path
from pipeline.toml_file import read_toml

MAX_VARIANTS = 1000


class Variant(NamedTuple):
    label: str  # Such as "t_cmd_ns=50"; empty in a sweep that crosses no parameter.
    values: dict[str, float]


@dataclass(frozen=True)
class SweepSpec:
    """None, or no devices, leaves the choice to the command line and its defaults."""

    name: str  # May hold {date}.
    origin: str
    cases: pa.Table  # A case table with `family`. An id repeats only for the same case with another plan or device.
    config: str = ""  # The sweep file's text.
    devices: tuple[str, ...] = ()
    params: str | None = None
    overrides: dict[str, float] = field(default_factory=dict)
    variants: tuple[Variant, ...] = (Variant("", {}),)
    top: int | None = None
    max_events: int | None = None
    backend: str | None = None
    program: ProgramSettings | None = None


def load_sweep(source: str | Path | GivenTable) -> SweepSpec:
    if isinstance(source, GivenTable):
        return SweepSpec("table", "table", _distinct_rows(with_family(read_cases(source), "table")))
    path = Path(source)
    bundled = {file.stem: file for file in config_path("sweeps").glob("*.toml")}
    if str(source) in bundled:
        return _read_sweep_file(bundled[str(source)], str(source))
    if not path.exists():
        hint = did_you_mean(str(source), bundled)
        raise InputError(f"{source}: no such file, and not a bundled sweep{hint}: {', '.join(sorted(bundled))}")
    if path.suffix.lower() == ".toml":
        return _read_sweep_file(path, str(source))
    name = _name_of(path)
    return SweepSpec(name, str(source), _distinct_rows(with_family(read_cases(path), name)))


def _name_of(path: Path) -> str:
    return re.sub(r"[^\w-]+", "_", path.name.lstrip(".").partition(".")[0])[:60] or "sweep"


def _read_sweep_file(path: Path, origin: str) -> SweepSpec:
    sweep = checked_sweep_file(read_toml(path), path)
    folder = path.absolute().parent
    devices = tuple(dict.fromkeys(_device(name, folder, path) for name in sweep.devices))
    overrides, variants = _parameter_values(sweep.set, f"{path}, [set]")
    params = sweep.params
    if params is not None:
        params = params.lower() if params.lower() in NAMED_SETS else str(folder / params)
    return SweepSpec(
        name=sweep.name or _name_of(path),
        origin=origin,
        cases=_cases(sweep, path, max(len(devices), 1) * len(variants)),
        config=path.read_text(encoding="utf-8-sig"),
        devices=devices,
        params=params,
        overrides=overrides,
        variants=variants,
        top=sweep.top,
        max_events=sweep.max_events,
        backend=sweep.backend.name if sweep.backend else None,
        program=sweep.backend and _located(sweep.backend, folder),
    )


def _device(name: str, folder: Path, path: Path) -> str:
    if name.lower().endswith(".toml"):
        load_device(file := str(folder / name))
        return file
    try:
        return load_device(name).sku
    except InputError as problem:
        raise InputError(f"{path}, devices: {problem}") from None


def _located(settings: ProgramSettings, folder: Path) -> ProgramSettings:
    """A path in a sweep file is relative to that file."""
    paths: dict[str, Any] = {
        "program": settings.program and folder / settings.program.expanduser(),
        "files": [folder / file.expanduser() for file in settings.files],
    }
    reads(*filter(None, (paths["program"], *paths["files"])))
    if settings.tool and "/" in settings.tool:
        paths["tool"] = str(folder / Path(settings.tool).expanduser())
    return settings.model_copy(update=paths)


def _parameter_values(given: dict[str, Any], where: str) -> tuple[dict[str, float], tuple[Variant, ...]]:
    """A number is an override, and lists are crossed into variants."""
    entries: dict[str, Any] = {}
    for key, value in given.items():  # TOML reads cube_factor.fp8 as a table.
        entries |= (
            {f"{key}.{dtype}": inner for dtype, inner in value.items()} if isinstance(value, dict) else {key: value}
        )
    lists = {name: values for name, values in entries.items() if isinstance(values, list)}
    count = math.prod(map(len, lists.values()))
    if not 1 <= count <= MAX_VARIANTS:
        raise InputError(f"{where}: its lists make {count:,} combinations; there must be from 1 to {MAX_VARIANTS:,}")
    variants = {}
    for combination in product(*lists.values()):
        values = checked_values(dict(zip(lists, combination, strict=True)), where)
        label = ",".join(f"{name}={value:.15g}" for name, value in values.items())
        variants[label] = Variant(label, values)
    return checked_values({name: entries[name] for name in entries if name not in lists}, where), (*variants.values(),)


def _cases(sweep: SweepFile, path: Path, crossings: int) -> pa.Table:
    expansions, total = {}, 0
    for family in sweep.family:
        if family.name in expansions:
            raise InputError(f"{path}: two families are named {family.name}")
        expansion = expansions[family.name] = Expansion(family, sweep.defaults, path, sweep.seed)
        if (total := total + expansion.count * crossings) > MAX_CASES:
            raise InputError(
                f"{expansion.origin}: brings the sweep to {total:,} cases, devices and parameter values included, "
                f"and the limit is {MAX_CASES:,}; narrow it, or set samples = N"
            )
        if expansion.is_profile and not sweep.devices:
            raise no_chip_error(expansion.origin, 'add devices = ["..."] at the top')
    tables = [expansion.cases() for expansion in expansions.values()]
    try:
        cases = pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"{path}: the families' files disagree on a column's type: {error}") from None
    return _distinct_rows(distinct_ids(cases, str(path)))


def _distinct_rows(cases: pa.Table) -> pa.Table:
    keys = [*CASES.arrow.names, *plan_names(cases), *{"device"}.intersection(cases.column_names)]
    return cases.take(equal_rows(cases.select(keys))[0]).combine_chunks()
