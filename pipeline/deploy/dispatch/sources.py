"""The shapes to learn from: those of a case file, a profile, a sweep file or a stored sweep."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES, case_records, named_devices
from pipeline.bmm.search.best import ANY_BRANCH, search
from pipeline.bmm.tables.results import prepare
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.bmm.timing.total import time_plans
from pipeline.deploy.dispatch.shapes import shapes_of
from pipeline.deploy.dispatch.workload import Known, Workload
from pipeline.errors import InputError
from pipeline.given_table import GivenTable
from pipeline.hardware.devices import DEFAULT_DEVICE, load_device
from pipeline.hardware.machine import Machine, load_machine
from pipeline.lake import layout
from pipeline.lake.connection import connect
from pipeline.lake.sweeps import RELATIVE_NAMES, expand_name, read_sweep, resolve_name
from pipeline.readers.cases.own_numbers import own_numbers
from pipeline.readers.cases.read import has_plan, is_profile, no_chip_error
from pipeline.readers.sheets.equal_rows import equal_rows
from pipeline.readers.sweeps.sweep_file import load_sweep
from pipeline.resources import read_sql

MOST_KNOWN_PLANS = 12  # For a case.

log = logging.getLogger("npupipe")


@dataclass(frozen=True)
class Request:
    """The command's options. None leaves a choice to the source."""

    device: str | None
    params: str | None
    overrides: dict[str, float]
    deployable: bool
    lake: Path


def read_workload(source: str | GivenTable, request: Request) -> tuple[Workload, str]:
    """And where its times come from. A file goes before a stored sweep, and that before a bundled one."""
    if isinstance(source, str) and not Path(source).is_file() and _is_stored(source, request.lake):
        return _from_lake(resolve_name(request.lake, source, "sweep"), request)
    spec = load_sweep(source)
    cases = spec.cases
    devices = [request.device] if request.device else list(spec.devices or dict.fromkeys(named_devices(cases) or ()))
    if not devices and is_profile(cases):
        raise no_chip_error(spec.origin, "give --device")
    if len({load_device(name).sku for name in devices}) > 1:
        raise InputError(f"{spec.origin}: rules are for one chip; choose one of {', '.join(devices)} with --device")
    for name in sorted(spec.variants[0].values.keys() - request.overrides.keys()):
        if len({variant.values[name] for variant in spec.variants}) > 1:
            raise InputError(f"{spec.origin}: rules are for one value of {name}; choose it with --set {name}=VALUE")
    values = spec.overrides | spec.variants[0].values | request.overrides
    machine = load_machine(next(iter(devices), DEFAULT_DEVICE), request.params or spec.params or "default", values)
    # Rows that repeat a case_id are further plans of one case, and a time beside a plan is not the stock operator's.
    cases = cases.take(equal_rows(cases.select(["case_id"]))[0])
    measured = (
        own_numbers(cases, "measured_us", spec.origin) if is_profile(cases) and not has_plan(cases).any() else None
    )
    work = _workload(cases, spec.origin, machine.on_device(), request.deployable, measured)
    return work, "the model" if measured is None else "the model, scaled to the profile's"


def _is_stored(name: str, lake: Path) -> bool:
    if not (lake / layout.FORMAT_FILE).exists():
        return name in RELATIVE_NAMES
    try:
        return name in RELATIVE_NAMES or read_sweep(lake, expand_name(name)) is not None
    except InputError:  # No sweep could have that name.
        return False


def _from_lake(name: str, request: Request) -> tuple[Workload, str]:
    sweep = read_sweep(request.lake, name) or {}
    with connect(request.lake, [name], ["recommendations", "sweep_parameters"]) as connection:
        parameters = connection.sql("FROM sweep_parameters").to_arrow_table().to_pylist()
        variant, device, values = _chosen_variant(sweep, parameters, request)
        wanted = {"variant": variant, "most": MOST_KNOWN_PLANS}
        timed = connection.sql(read_sql("recommend/known_times.sql"), params=wanted).to_arrow_table()
    if not len(timed):
        raise InputError(f"sweep {name!r} has no recommendations to learn from")
    if not sweep["complete"]:
        log.warning("warning: sweep %r is still running or stopped early, so cases are missing", name)
    params = request.params or sweep["parameter_set"] or "default"
    machine = load_machine(request.device or device, params, values | request.overrides).on_device()
    picks = timed.filter(pc.field("slot") == 1)
    table = CASES.conform(picks).append_column("calls", picks["calls"])
    has_profile_time = pc.and_(picks["calls"].is_valid(), pc.invert(picks["has_measured"].fill_null(False)))
    stock_us = pc.coalesce(pc.if_else(has_profile_time, picks["measured_us"], None), picks["stock_us"]).to_numpy()
    deployable = request.deployable or bool(sweep["deployable"])
    work = _workload(table, f"sweep {name!r}", machine, deployable, stock_us, timed)
    measured = pc.sum(picks["has_measured"], min_count=0).as_py()
    return work, f"the simulation of sweep {name!r}" + f", and measurements for {measured:,} of its cases" * bool(
        measured
    )


def _chosen_variant(
    sweep: Mapping[str, Any], parameters: list[dict[str, Any]], request: Request
) -> tuple[str, str, dict[str, float]]:
    """Its label, its chip, and the values that the user gave the sweep. --device and --set choose among several."""
    variants: dict[tuple[str, str], dict[str, float]] = {}
    for row in parameters:
        given = variants.setdefault((row["variant"] or "", row["device"]), {})
        if row["origin"] in ("--set", sweep["origin"]):
            given[row["parameter"]] = row["value"]
    if sweep["kind"] != "sweep" or not variants:
        raise InputError(f"{sweep['sweep']!r} is not a sweep of cases; give a case file, a profile or a sweep")
    sku = request.device and load_device(request.device).sku
    left = [
        (label, device, given)
        for (label, device), given in variants.items()
        if sku in (None, device) and all(given.get(name, value) == value for name, value in request.overrides.items())
    ]
    if len(left) != 1:
        labels = "; ".join(label or device for label, device in list(variants)[:12])
        raise InputError(
            f"sweep {sweep['sweep']!r}: rules are for one chip and one value of each parameter; "
            f"choose with --device and --set among: {labels}"
        )
    return left[0]


def _workload(
    table: pa.Table, origin: str, machine: Machine, deployable: bool, stock_us: np.ndarray | None,
    timed: pa.Table | None = None,
) -> Workload:  # fmt: skip
    """Each shape once, so that none is both learnt and held out. `timed` has rows of known_times.sql."""
    calls = own_numbers(table, "calls", origin)
    rows, shape_of = equal_rows(pa.table({"case": [case.tobytes() for case in np.asarray(case_records(table))]}))
    if calls is not None:
        calls = np.bincount(shape_of, np.nan_to_num(calls, nan=1.0))
    count, table = len(table), table.take(rows)
    cases, stock = prepare(table, machine)
    # Time alone counts, with nothing pinned. A near tie would shrink the gain that the rules are held against.
    no_pins = np.zeros((len(cases), 0), np.int64)
    best = search(cases, machine, 1, ANY_BRANCH, stock.plans, no_pins, deployable).ranking.plans[:, 0].copy()
    known = None
    if stock_us is not None:
        model_us = time_plans(cases, stock.plans, machine).total.clip(1) / machine.clock_mhz
        stock_us = np.where(stock_us[rows] > 0, stock_us[rows], model_us)
        slots = 1 + (0 if timed is None else pc.max(timed["slot"]).as_py())
        known = Known(stock.plans[:, None].repeat(slots, axis=1), np.full((len(rows), slots), np.nan))
        known.factors[:, 0] = stock_us / model_us
        if timed is not None:
            timed = timed.filter(np.isin(np.arange(count), rows)[timed["case_row"].to_numpy()])
            _add_timed(timed, shape_of[timed["case_row"].to_numpy()], machine, deployable, stock_us, known, best)
    shapes = shapes_of(table)
    shapes.readable[time_plans(cases, stock.plans, machine).violations > 0] = False  # Types that no plan takes.
    return Workload(machine, deployable, shapes, stock.plans, stock.stand_in, best, calls, known)


def _add_timed(
    timed: pa.Table, shapes: np.ndarray, machine: Machine, deployable: bool, stock_us: np.ndarray, known: Known,
    best: Any,
) -> None:  # fmt: skip
    """Fills the slots after the stock plan's, and makes the sweep's picks the `best`."""
    cases, slots = case_records(CASES.conform(timed)), timed["slot"].to_numpy()
    plans = plan_records(timed, cases, machine)
    timings = time_plans(cases, plans, machine)
    usable = (timings.violations == 0) & ~timed["is_vendor"].to_numpy()
    factors = timed["share_of_stock"].to_numpy() * stock_us[shapes] * machine.clock_mhz / timings.total.clip(1)
    known.plans[shapes, slots], known.factors[shapes, slots] = plans, np.where(usable, factors, np.nan)
    is_best = usable & (slots == 1) & (pc.equal(timed["plan_note"].fill_null(""), "").to_numpy() | (not deployable))
    best[shapes[is_best]] = plans[is_best]
