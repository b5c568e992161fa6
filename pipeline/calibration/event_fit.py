"""Fits instruction costs to events: SQL reduces them and makes first estimates, which the cost model then refines."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.calibration import intervals, optima, solver
from pipeline.calibration.unknowns import Estimate, anchors, rate_names, unknown
from pipeline.hardware import costs
from pipeline.hardware.dtypes import BF16, DTYPES, INT8
from pipeline.hardware.machine import Chip, Machine
from pipeline.hardware.rows import LINE_BYTES, Layout, access_of, plain_access
from pipeline.jit import compiled, jitable
from pipeline.lake.steps import Steps
from pipeline.records import Records, record_dtype, zeros

SETTINGS = {
    "max_events": 8_000_000,
    "max_groups": 4000,  # Of each unit.
    "few_sharers": 4.5,
    "long_lead": 4096,  # Ticks; longer than any latency.
}
_UNKNOWNS = {
    "load": (
        "t_cmd_ns", "row_cost_ns", "core_bandwidth_gbps", "read_latency_ns", "gm_bandwidth_gbps", "l2_bandwidth_gbps",
        "saturation_bytes", "gm_row_bytes", "core_gm_share", "miss_latency_ns",
    ),
    "l0a": ("l0a_bytes_per_tick", "mte1_latency_ticks"),
    "l0b": ("l0b_bytes_per_tick", "mte1_latency_ticks"),
    "cube": ("mmad_latency_ticks",),
    "vector": ("vector_latency_ticks",),
    "store": ("write_bandwidth_gbps", "fixp_latency_ticks"),
    "start": ("launch_us", "core_start_ns"),
}  # fmt: skip
LOAD, L0A, L0B, CUBE, VECTOR, STORE, START = range(len(_UNKNOWNS))
_PIPES = (("load",), ("l0a", "l0b"), ("cube",), ("vector",), ("store",), ("start",))

# Residuals are in standard errors, which the scatter among like instructions gives.
_NOISE = solver.Noise(expected=1.0, weight=3, least=0.5, unexplained=np.inf)
_USUAL_NOISE = 0.03  # Where no instruction repeats.
_SHARING_ERROR = 0.05  # An equal share of bandwidth is only an approximation.
_ROUNDING_VARIANCE, _ROUNDING_TICKS = 1 / 6, 0.5  # Ticks.


class Group:
    """A row of command_groups."""

    unit: int
    element_type: int
    m: int
    n: int
    k: int
    bytes: float
    rows: float
    sharers: float
    lead_ticks: float
    clock_mhz: float
    from_l2: bool
    misses: bool  # Known from the plan. Without one, what a miss adds goes to the rate and the latency of any load.
    into_ub: bool


def fit_events(steps: Steps, machine: Machine, fixed: Collection[str] = ()) -> list[Estimate]:
    """`steps` must have chosen_runs and longer_starts."""
    steps.values |= SETTINGS | {"dtypes": list(machine.input_dtypes)}
    steps.values |= {"cube_cores": machine.device.cube_core_count, "vector_cores": machine.device.vector_core_count}
    steps.build(*(f"calibration/{name}" for name in ("sampled_runs", "openings", "commands", "rivals")))
    groups = steps.rows("calibration/command_groups")
    dtypes = {unit: sorted(set(_of_units(groups, unit)["dtype"].to_pylist())) for unit in ("cube", "vector")}
    steps.connection.register("anchors", anchors(machine, dtypes))
    first = {
        row["parameter"]: row["value"]
        for name in ("load_fit", "rate_fit")
        for row in steps.rows(f"calibration/{name}").to_pylist()
        if row["value"] is not None and np.isfinite(row["value"])
    }
    found: list[Estimate] = []
    for units in _PIPES:
        names = [name for unit in units for name in _UNKNOWNS[unit]]
        names += rate_names(units[0], dtypes[units[0]]) if units[0] in dtypes else []
        names = [name for name in dict.fromkeys(names) if name not in fixed]
        if names and (rows := _of_units(groups, *units)):
            found += _refine(rows, machine, names, first)
    return found


def is_exact(name: str) -> bool:
    """Whether the instructions that show this parameter are free of all that other cores and L2 do."""
    own = (names for unit, names in _UNKNOWNS.items() if unit not in ("load", "store"))
    return name.startswith(("cube_", "vector_")) or any(name in names for names in own)


def _of_units(groups: pa.Table, *units: str) -> pa.Table:
    return groups.filter(pc.field("unit").isin(units))


def _refine(rows: pa.Table, machine: Machine, names: list[str], first: Mapping[str, float]) -> list[Estimate]:
    groups = _records(rows)
    seen, samples = rows["cost_ticks"].to_numpy(), rows["samples"].to_numpy()
    crowded = groups.sharers > SETTINGS["few_sharers"]
    noise = rows["noise"].fill_null(_USUAL_NOISE).to_numpy()
    scatter = ((noise * seen) ** 2 + _ROUNDING_VARIANCE) / samples
    errors = np.sqrt(scatter + (crowded * _SHARING_ERROR * seen) ** 2 + _ROUNDING_TICKS**2)
    predicted, predict = np.empty(len(groups)), compiled(_predict)

    def residuals(values: np.ndarray) -> np.ndarray:
        predict(machine.chips_with(dict(zip(names, values.tolist(), strict=True))), groups, predicted)
        return (predicted - seen) / errors

    # Repeats of one size under slightly different conditions are no independent test of the model.
    sizes = np.column_stack([groups.unit, groups.element_type, np.round(np.log2(seen + 1)), crowded])
    clusters = np.unique(sizes, axis=0, return_inverse=True)[1]
    # Cores in step round alike. A crowded load may hide its T_cmd behind others' transfers, and may have hit L2.
    shared = [_ROUNDING_TICKS * (clusters == one) for one in range(clusters.max() + 1)]
    shared += [crowded * machine["t_cmd_ns"] * groups.clock_mhz / 1000, crowded * _SHARING_ERROR * seen]
    problem = solver.Problem(
        [unknown(machine, name) for name in names],
        residuals,
        strata=crowded.astype(np.int64),
        clusters=clusters,
        samples=samples,
        shapes=np.unique(np.column_stack([groups.bytes, groups.rows]), axis=0, return_inverse=True)[1],
        least_shapes=lambda name: intervals.LEAST_SHAPES if name == "t_cmd_ns" else 1,
        noise=_NOISE,
        evidence="events",
        uses_prior=False,
        shared_errors=lambda _: np.array(shared) / errors,
    )
    starts = [[first.get(name, machine[name]) for name in names], [machine[name] for name in names]]
    return intervals.estimates(problem, optima.search(problem, np.array(starts)))


def _records(rows: pa.Table) -> Records:
    groups = zeros(len(rows), record_dtype(Group))
    for name in ("m", "n", "k", "bytes", "rows", "sharers", "lead_ticks", "clock_mhz"):
        groups[name] = rows[name].fill_null(0).to_numpy()
    groups["unit"] = pc.index_in(rows["unit"], pa.array(list(_UNKNOWNS))).to_numpy()
    groups["element_type"] = pc.index_in(rows["dtype"], pa.array(DTYPES)).fill_null(0).to_numpy()
    groups["from_l2"] = pc.equal(rows["served_by"], "L2").to_numpy()
    groups["misses"] = pc.equal(rows["served_by"], "GM").to_numpy()
    groups["into_ub"] = rows["into_ub"].to_numpy()
    return groups


def _predict(chips: Records, groups: Records, ticks: np.ndarray) -> None:
    for row in range(len(groups)):
        group = groups[row]
        latency, cost = _instruction_ticks(chips[0], group)
        # GM and L2 keep their pace whatever the core's clock, which a trace may have otherwise than the datasheet.
        stretch = group.clock_mhz / chips[0].ticks_per_us if group.unit == LOAD else 1.0
        ticks[row] = max(stretch * latency - group.lead_ticks, 0.0) + stretch * cost


@jitable
def _instruction_ticks(chip: Chip, group: Group) -> tuple[float, float]:
    """Its pipe's latency, and its cost."""
    if group.unit == LOAD:
        return _load_ticks(chip, group)
    if group.unit == CUBE:
        return chip.mmad_latency, costs.mmad_ticks(chip, group.element_type, group.m, group.n, group.k)
    if group.unit == VECTOR:
        return chip.vector_latency, costs.vector_ticks(chip, group.element_type, float(group.n))
    if group.unit == START:
        return 0.0, costs.launch_ticks(chip, BF16, group.m) + chip.scalar_issue
    if group.unit == STORE:
        return chip.fixp_latency, costs.store_ticks(chip, group.bytes, chip.l2_rate / group.sharers)
    return chip.mte1_latency, group.bytes / (chip.l0a_rate if group.unit == L0A else chip.l0b_rate)


@jitable
def _load_ticks(chip: Chip, group: Group) -> tuple[float, float]:
    """A trace does not show the pitch, so rows are taken to lie along K, in a matrix whose rows start on lines."""
    rows = max(int(group.rows), 1)
    run = max(int(group.bytes / rows), 1)
    access = access_of(chip, Layout(INT8, True, False, run * LINE_BYTES), 1, rows, run)
    if group.into_ub:
        access = plain_access()
    rate, latency = chip.l2_rate / access.l2_bytes / group.sharers, chip.read_latency
    if not group.from_l2:
        rate = min(rate, chip.gm_rate * access.gm_efficiency / group.sharers)
    if group.misses:
        rate, latency = min(rate, 1 / costs.fetch_ticks(chip, access.fetched, 0.0)), latency + chip.miss_latency
    return latency, costs.load_ticks(chip, 1.0, group.rows, group.bytes, rate, group.bytes * access.split_ticks)
