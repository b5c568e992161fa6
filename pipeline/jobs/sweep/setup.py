"""Turns a sweep's source and options into the work to do, and into the name to store it under."""

import hashlib
import logging
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import named_devices, require_supported, supported_dtypes
from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.hardware.devices import DEFAULT_DEVICE, load_device
from pipeline.hardware.machine import Machine, load_machine
from pipeline.jobs.external.run import ExternalBackend, prepare_backend
from pipeline.jobs.sweep.candidates import CaseGroup, group_cases
from pipeline.jobs.sweep.measured import with_timed_plans
from pipeline.lake import layout
from pipeline.lake.snapshot import Snapshot
from pipeline.lake.sweeps import SweepRow, expand_name, read_sweep
from pipeline.lake.tables.sweeps import SWEEP_PARAMETERS
from pipeline.readers.cases.read import has_plan, is_profile, no_chip_error
from pipeline.readers.sweeps.sweep_file import SweepSpec, load_sweep
from pipeline.readers.timings.profile_chip import require_profiled_chip
from pipeline.report.data_formats import csv_chunks
from pipeline.resources import config_path, sql_path
from pipeline.short_hash import short_hash
from pipeline.sim.simulate import version
from pipeline.source_digest import source_digest, without_notes

DEFAULT_TOP = 4
DEFAULT_MAX_EVENTS = 2_000_000
# The columns of the sweeps table that determine the results, and what to call each in a message.
_INPUTS = {
    "cases_digest": "cases",
    "parameters_digest": "device or parameters",
    "model_version": "model version",
    "analysis_version": "analysis version",
    "backend": "back end",
    "backend_version": "simulator version or program",
    "top": "--top",
    "deployable": "--deployable",
    "max_events": "--max-events",
}

log = logging.getLogger("npupipe")


@dataclass(frozen=True)
class SweepRequest:
    """The command's options. None leaves a choice to the sweep file."""

    source: str | GivenTable
    name: str | None = None
    device: str | None = None
    params: str | None = None
    overrides: dict[str, float] = field(default_factory=dict)
    top: int | None = None
    max_events: int | None = None
    backend: str | None = None
    replace: bool = False
    deployable: bool = False


@dataclass(frozen=True)
class Sweep:
    name: str
    groups: list[CaseGroup]
    external: ExternalBackend | None
    row: SweepRow  # What the sweeps table records of the inputs.
    parameters: pa.Table
    listing: pa.Table  # Each case's key, in the order of the source, and the user's own columns.
    replace: bool


def prepare_sweep(request: SweepRequest, lake: Path) -> Sweep:
    """Checks all input. It writes nothing."""
    spec = load_sweep(request.source)
    groups, listing = _case_groups(spec, request)
    devices = {group.machine.device.sku: group.machine.device for group in groups}
    backend = request.backend or spec.backend or "embedded"
    external = None if backend == "embedded" else prepare_backend(backend, spec.program, list(devices.values()))
    if external is None or external.takes_plan:
        groups = with_timed_plans(groups, lake)
    row = {
        "origin": spec.origin,
        "config": spec.config,
        "cases_digest": _table_digest(spec.cases),
        "device": ",".join(devices),
        "parameter_set": groups[0].machine.parameter_set,
        "parameters_digest": short_hash(*((group.variant, group.machine_digest) for group in groups)),
        "backend": backend,
        "backend_version": external.version if external else version(),
        "model_version": source_digest("hardware", "bmm"),
        "analysis_version": _analysis_version(),
        "top": _top(request, spec, external),
        "deployable": request.deployable,
        "max_events": request.max_events or spec.max_events or DEFAULT_MAX_EVENTS,
        "case_count": sum(group.cases.num_rows for group in groups),
    }
    timed = (_table_digest(group.timed) for group in groups if group.timed)
    row["fingerprint"] = short_hash(*(row[name] for name in _INPUTS), *timed)
    name = _choose_name(lake, request, spec, row)
    return Sweep(name, groups, external, row, _parameter_table(groups), listing, request.replace)


def _top(request: SweepRequest, spec: SweepSpec, external: ExternalBackend | None) -> int:
    """A program that is told nothing of the plan runs one kernel, whose time must not go to the model's plans."""
    top = spec.top if request.top is None else request.top
    if external is None or external.takes_plan:
        return DEFAULT_TOP if top is None else top
    if top or has_plan(spec.cases).any():
        log.warning("warning: [backend] args has no plan field, so every plan of a case runs the same kernel")
    elif top is None:
        log.info("[backend] args has no plan field, so each case runs once and is stored as the stock operator.")
    return top or 0


def _analysis_version() -> str:
    """A sweep that is resumed under other SQL or thresholds would mix two analyses."""
    folders = ("intervals", "metrics", "bubbles", "periodicity", "diagnosis", "weights")
    paths = [path for folder in folders for path in sorted(sql_path(folder).glob("*.sql"))]
    paths += [config_path(f"{name}.toml") for name in ("thresholds", "bubble_subtypes", "diagnosis_rules")]
    return short_hash(*map(without_notes, paths))


def _table_digest(table: pa.Table) -> str:
    hashed = hashlib.sha256()
    for chunk in csv_chunks(table.column_names, table.to_batches(16_384)):
        hashed.update(chunk)
    return hashed.hexdigest()[:16]


def changed_inputs(stored: SweepRow, row: SweepRow) -> str:
    if stored["kind"] != "sweep":
        return "ingested data"
    if stored["damage"]:
        return f"unknown inputs, since {stored['damage']}"
    changed = ", ".join(label for name, label in _INPUTS.items() if stored[name] != row[name])
    return f"other {changed or 'timed plans'}"


def _choose_name(lake: Path, request: SweepRequest, spec: SweepSpec, row: SweepRow) -> str:
    """A name that the user typed is used as it is. Any other gives way to a sweep of other inputs that holds it."""
    base = expand_name(spec.name if request.name is None else request.name)
    layout.require_lake_or_nothing(lake)
    if request.name is not None:
        return base
    numbered = (name for name in Snapshot(lake).sweeps() if re.fullmatch(rf"{re.escape(base)}(-\d+)?", name))
    holders = {name: held for name in numbered if (held := read_sweep(lake, name))}
    names = [base, *(f"{base}-{number}" for number in range(2, len(holders) + 2))]
    ours = [name for name, held in holders.items() if held["fingerprint"] == row["fingerprint"]]
    if request.replace:
        ours += [name for name, held in holders.items() if _is_of_same_source(held, row)]
        if (held := holders.get(base)) and held["damage"] and held["kind"] == "sweep":
            ours += [] if layout.job_folders(lake, base) else [base]
    name = ours[0] if ours else next(name for name in names if name not in holders)
    if name != base and (held := holders.get(base)):
        log.info("%r holds a sweep of %s, so this one is %r.", base, changed_inputs(held, row), name)
    return name


def _is_of_same_source(held: SweepRow, row: SweepRow) -> bool:
    """Without --name, --replace takes only what this command could have made."""
    is_same_file = held["kind"] == "sweep" and Path(held["origin"] or "").resolve() == Path(row["origin"]).resolve()
    return held["backend"] == row["backend"] and (is_same_file or held["cases_digest"] == row["cases_digest"])


def _case_groups(spec: SweepSpec, request: SweepRequest) -> tuple[list[CaseGroup], pa.Table]:
    crossed = sorted(request.overrides.keys() & spec.variants[0].values.keys())
    if crossed:
        raise InputError(f"--set {crossed[0]}: {spec.origin} already crosses its cases with several values of it")
    by_device = _cases_by_device(spec, request.device)
    groups: list[CaseGroup] = []
    listings = []
    for device, cases in by_device:
        base = load_machine(device, request.params or spec.params or "default").on_device()
        if spec.origin in (path.stem for path in config_path("sweeps").glob("*.toml")):
            cases = _runnable_cases(cases, base)
        require_supported(cases, base)
        base = base.with_values(spec.overrides, spec.origin).with_values(request.overrides)
        for variant in spec.variants:
            label = " ".join(filter(None, (base.device.sku if len(by_device) > 1 else "", variant.label)))
            if any(group.variant == label for group in groups):
                raise InputError(f"{spec.origin}: {label} is there twice; give each device its own sku")
            group, listing = group_cases(cases, base.with_values(variant.values, spec.origin), label)
            groups.append(replace(group, deployable=request.deployable))
            listings.append(listing)
    return groups, pa.concat_tables(listings)


def _runnable_cases(cases: pa.Table, machine: Machine) -> pa.Table:
    """A bundled sweep covers every type, and the user cannot edit it to suit a chip that lacks some."""
    kept = cases
    for name in ("dtype_a", "dtype_b", "dtype_c"):
        kept = kept.filter(pc.field(name).isin(supported_dtypes(machine, name)))
    if left_out := cases.num_rows - kept.num_rows:
        log.info("Left out %s cases of types that %s lacks.", f"{left_out:,}", machine.device.sku)
    return kept


def _cases_by_device(spec: SweepSpec, chosen: str | None) -> list[tuple[str, pa.Table]]:
    devices = (chosen,) if chosen else spec.devices
    if chosen and is_profile(spec.cases):
        require_profiled_chip(spec.cases, load_device(chosen), spec.origin)
    if devices:
        return [(device, spec.cases) for device in devices]
    names = named_devices(spec.cases)
    if names is None:
        if is_profile(spec.cases):
            raise no_chip_error(spec.origin, "give --device", spec.cases)
        return [(DEFAULT_DEVICE, spec.cases)]
    skus = {name: load_device(name).sku for name in dict.fromkeys(names)}
    column = pa.array([skus[name] for name in names], pa.string())
    spellings = {sku: name for name, sku in skus.items()}
    return [(name, spec.cases.filter(pc.equal(column, sku))) for sku, name in spellings.items()]


def _parameter_table(groups: list[CaseGroup]) -> pa.Table:
    rows: list[dict[str, Any]] = []
    for group in groups:
        device = group.machine.device
        where = {"variant": group.variant, "device": device.sku}
        rows += [where | {"parameter": name} | value._asdict() for name, value in group.machine.parameters.items()]
        for name, value in asdict(device).items():
            if isinstance(value, int):
                status = "assumed" if name in device.assumed else "datasheet"
                rows.append(where | {"parameter": name, "value": float(value), "status": status, "origin": device.sku})
    return pa.Table.from_pylist(rows, SWEEP_PARAMETERS.arrow)
