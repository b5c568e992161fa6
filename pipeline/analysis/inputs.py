"""Turns the tables of a batch into what the analysis SQL reads: integer codes in place of names."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.analysis.cores import Cores
from pipeline.events import EVENTS, VOCABULARIES
from pipeline.hardware.devices import Device, bundled_devices
from pipeline.hardware.dtypes import DTYPE_BYTES, DTYPES
from pipeline.lake.tables.stretches import STRETCHES

_FIXED_VOCABULARIES = VOCABULARIES | {"dtype": DTYPES}
_NUMBERS = ("core", "start_tick", "end_tick", "pc", "bytes", "m", "n", "k", "bank_conflicts", "weight")
_DEVICE_FIGURES = {
    "chip_cube_cores": "cube_core_count",
    "chip_vector_cores": "vector_core_count",
    "chip_gm_bytes_per_s": "gm_bandwidth_bytes_per_s",
} | {name: name for name in ("l1_size", "l0a_size", "l0b_size", "l0c_size", "ub_size")}
_PLAN_FIGURES = pa.schema(
    [(name, pa.float64()) for name in ("batch_a", "batch_b", "m", "n", "k", "t_roofline")]
    + [(f"{buffer}_bytes", pa.float64()) for buffer in ("l1", "l0a", "l0b", "l0c", "ub")]
    + [(name, pa.string()) for name in ("dtype_a", "dtype_b", "dtype_c")]
    + [(f"plan_{name}", pa.string()) for name in ("branch", "resident", "tail_strategy")]
    + [(f"plan_{name}_stages", pa.int64()) for name in ("l1", "l0", "l0c")]
    + [(f"plan_{name}", pa.int64()) for name in ("used_core_num", "base_m", "base_n", "m_cnt", "n_cnt", "grid_k")]
    + [(f"plan_{name}", pa.int64()) for name in ("swizzle_w", "merge_b0", "tail_block_cnt", "tail_wave_num")]
    + [("plan_fixpipe_unitflag", pa.bool_()), ("b_nz", pa.bool_())]
)
_SUMMARY_FIGURES = pa.schema([("key", pa.string()), ("value", pa.float64())])
_STRETCH_FIGURES = STRETCHES.arrow.remove(0)


class CodedEvents:
    """The events of some runs, from the tables `events` and `stretches`."""

    def __init__(self, tables: Mapping[str, pa.Table], run_ids: pa.Array) -> None:
        events = EVENTS.conform(tables.get("events", EVENTS.arrow.empty_table()))
        self.stretches = _by_run(tables.get("stretches"), _STRETCH_FIGURES, run_ids)
        self.ops, self.units = _vocabulary(events["op"]), _vocabulary(events["unit"])
        vocabularies = _FIXED_VOCABULARIES | {"op": self.ops, "unit": self.units}
        columns = {name: _codes(events[name], pa.array(words, pa.string())) for name, words in vocabularies.items()}
        runs = _codes(events["run_id"], run_ids)
        if runs.null_count:
            raise ValueError("some events belong to no row of runs")
        self.cores = Cores(pa.table(columns | {name: events[name] for name in _NUMBERS} | {"run": runs}))

    def small_tables(self) -> dict[str, pa.Table]:
        return {
            "op_names": _numbered("op", name=self.ops),
            "unit_names": _numbered("unit", unit_name=self.units),
            "core_extents": self.cores.extents,
            "stretches": self.stretches,
        }


def run_context(tables: Mapping[str, pa.Table], run_ids: pa.Array, devices: Sequence[Device]) -> dict[str, pa.Table]:
    """What is known of each run beside its events: its chip, its plan and the vendor's summary."""
    runs = tables["runs"]
    known = bundled_devices() | {device.sku: device for device in devices}
    chips = [known.get(sku) for sku in runs["device"].to_pylist()]
    figures = {
        name: pa.array([chip and getattr(chip, field) for chip in chips], pa.int64())
        for name, field in _DEVICE_FIGURES.items()
    }
    paths = [chip and chip.architecture["data_paths"] for chip in chips]
    figures["can_send_to_ub"] = pa.array(["L0C>UB" in known if known else None for known in paths], pa.bool_())
    plans = tables.get("run_plans")
    all_cores = pc.equal(runs["source"], "embedded")
    return {
        "run_settings": _numbered("run", clock_mhz=runs["clock_mhz"], traces_all_cores=all_cores, **figures),
        "run_plans": _by_run(None if plans is None else _with_roofline(plans), _PLAN_FIGURES, run_ids),
        "vendor_summaries": _by_run(tables.get("vendor_summaries"), _SUMMARY_FIGURES, run_ids),
        "element_sizes": _numbered("dtype", dtype_name=pa.array(DTYPES), element_bytes=pa.array(DTYPE_BYTES)),
    }


def _with_roofline(plans: pa.Table) -> pa.Table:
    """A lake of release 0.1 has no roofline. On a bundled chip it gets that of the default parameters."""
    if not plans["t_roofline"].null_count:
        return plans
    from pipeline.bmm.cases import case_records  # `diagnose` needs no model otherwise.
    from pipeline.bmm.timing.roofline import roofline_us
    from pipeline.hardware.machine import load_machine

    times, skus = plans["t_roofline"].to_numpy().copy(), plans["plan_npu"].to_numpy()
    for sku in bundled_devices().keys() & set(skus):
        rows = np.flatnonzero(np.isnan(times) & (skus == sku))
        times[rows] = roofline_us(case_records(plans.take(rows)), load_machine(sku))
    return plans.drop_columns("t_roofline").append_column("t_roofline", pa.array(times, from_pandas=True))


def _by_run(table: pa.Table | None, figures: pa.Schema, run_ids: pa.Array) -> pa.Table:
    if table is None:
        return figures.append(pa.field("run", pa.int32())).empty_table()
    return table.select(figures.names).cast(figures).append_column("run", _codes(table["run_id"], run_ids))


def _numbered(number: str, **columns: pa.Array) -> pa.Table:
    table = pa.table(columns)
    return table.append_column(number, pa.array(np.arange(table.num_rows, dtype=np.int32)))


def _vocabulary(column: pa.ChunkedArray) -> pa.Array:
    return pc.unique(pa.chunked_array([chunk.dictionary for chunk in column.chunks], pa.string())).drop_null()


def _codes(column: pa.ChunkedArray, vocabulary: pa.Array) -> pa.ChunkedArray:
    """Each value's position in the vocabulary."""
    if not pa.types.is_dictionary(column.type):
        return pc.index_in(column, vocabulary)
    code_type, chunks = column.type.index_type, []
    words, codes = vocabulary, None
    for chunk in column.chunks:
        if not chunk.dictionary.equals(words):
            words = chunk.dictionary
            codes = None if words.equals(vocabulary) else pc.index_in(words, vocabulary).cast(code_type)
        chunks.append(chunk.indices if codes is None else codes.take(chunk.indices))
    return pa.chunked_array(chunks, code_type)
