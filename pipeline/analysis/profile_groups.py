"""A profile holds the room for a GroupedMatmul's rows, but not the rows of its groups. Its time hints at them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES
from pipeline.bmm.group_sizes import UNIFORM, group_rows
from pipeline.bmm.tables import results
from pipeline.hardware.machine import Machine
from pipeline.readers.timings.kernel_inputs import UNKNOWN_GROUPS

_MATCHED = ", to match the measured time"
_RUNGS = 48  # Row counts that are tried, evenly by octave.
_FULL_WITHIN = 1.15  # The model's error is no reason to believe in fewer rows than there is room for.
_SPREAD = 4  # A plan's range covers this many times fewer and more rows, since routing changes from call to call.
_TILING: tuple[str, ...] = (
    "branch",
    "used_core_num",
    "single_core_m",
    "single_core_n",
    "k_l1",
    "base_m",
    "base_n",
    "base_k",
)
_TILING += ("l1_stages", "l1_stages_a", "l1_stages_b", "l0_stages", "l0c_stages", "swizzle_w", "l2_policy_in")


def with_likely_groups(cases: pa.Table, machine: Machine) -> pa.Table:
    """Routes as many rows, at random, as make the modelled stock time nearest to the measured one."""
    sizes, notes = cases["group_sizes"].to_pylist(), cases["assumptions"].to_pylist()
    for row in _grouped_rows(cases):
        case = cases.slice(row, 1).to_pylist()[0]
        room, groups = case["m"], case["batch_b"]
        counts = np.unique(np.rint(np.geomspace(1, room, _RUNGS)).astype(np.int64))
        times = results.stock_results(_routed(cases, [row] * len(counts), counts), machine)["t_total"].to_numpy()
        measured = case["measured_us"] or np.inf
        is_full = not times[-1] > _FULL_WITHIN * measured
        rows = room if is_full else int(counts[np.nanargmin(np.abs(np.log(times / measured)))])
        sizes[row] = _routing(rows)
        busy = np.count_nonzero(group_rows(sizes[row], groups, room))
        note = (
            f"group sizes are not recorded: assumed {rows} of {room} rows in {busy} of {groups} groups"
            f"{'' if is_full else _MATCHED} "
            f"(from one row to all, the stock time is {times[0]:.3g} to {times[-1]:.4g} µs)"
        )
        notes[row] = notes[row].replace(UNKNOWN_GROUPS, note)
    return _with(cases, group_sizes=pa.array(sizes, pa.string()), assumptions=pa.array(notes, pa.string()))


def with_routing_doubt(result: pa.Table, machine: Machine) -> pa.Table:
    """Widens the range of each grouped plan's speed-up to what its tiling gives with fewer and with more rows."""
    is_own = np.asarray(result["feasible"]) & ~np.asarray(result["is_vendor"])
    rows = [row for row in _grouped_rows(result) if is_own[row]]
    if not rows:
        return result
    assumed = np.array([int(text.split()[-1]) for text in result["group_sizes"].take(rows).to_pylist()])
    room = result["m"].take(rows).to_numpy()
    others = _routed(
        result, rows * 2, np.append(np.maximum(assumed // _SPREAD, 1), np.minimum(assumed * _SPREAD, room))
    )
    for name in (f"plan_{field}" for field in _TILING):
        others = others.append_column(name, result[name].take(rows * 2))
    scored = results.evaluate(others, machine)
    lows, highs = (scored[name].fill_null(1).to_numpy().reshape(2, -1) for name in ("speedup_low", "speedup_high"))
    low, high = (np.array(result[name].to_numpy()) for name in ("speedup_low", "speedup_high"))
    width, causes = (high - low)[rows], result["rests_on"].to_pylist()
    low[rows], high[rows] = np.minimum(low[rows], lows.min(axis=0)), np.maximum(high[rows], highs.max(axis=0))
    for row in np.array(rows)[(high - low)[rows] > 2 * width]:
        causes[row] = "group_sizes"
    ends = {"speedup_low": pa.array(low, from_pandas=True), "speedup_high": pa.array(high, from_pandas=True)}
    return _with(result, **ends, rests_on=pa.array(causes, pa.string()))


def without_matched_errors(result: pa.Table) -> pa.Table:
    """Where the rows were chosen to match the measurement, its agreement with the model shows nothing."""
    is_matched = pc.match_substring(result["assumptions"], _MATCHED)
    return _with(result, stock_error_pct=pc.if_else(is_matched, None, result["stock_error_pct"]))


def _grouped_rows(table: pa.Table) -> list[int]:
    return [row for row, text in enumerate(table["group_sizes"].to_pylist()) if text]


def _routing(rows: int) -> str:
    return f"{UNIFORM} rows {rows}"


def _routed(table: pa.Table, rows: Sequence[int], counts: np.ndarray) -> pa.Table:
    return _with(table.select(CASES.arrow.names).take(rows), group_sizes=pa.array(map(_routing, counts)))


def _with(table: pa.Table, **columns: pa.Array) -> pa.Table:
    for name, values in columns.items():
        table = table.set_column(table.column_names.index(name), name, values)
    return table
