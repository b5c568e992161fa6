"""The distinct kernels of a whole model's profile that have pipe times, whatever their operator."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.hardware.devices import Device
from pipeline.hardware.dtypes import DTYPE_BYTES, DTYPES
from pipeline.readers.board.pipe_times import PIPE_COLUMNS, BoardKernel, board_tables, numbers, queued_pipes
from pipeline.readers.cases.fields import parse_dtypes
from pipeline.readers.sheets.cells import name_key, parse_shape
from pipeline.readers.sheets.sheet import Sheet
from pipeline.readers.timings.profile_chip import chip_figures, fitting_devices
from pipeline.readers.timings.repeats import reduce_repeats
from pipeline.readers.traces.options import ReadOptions
from pipeline.short_hash import short_hash

BACKEND = "profile"

_MATMUL = re.compile("mat_?mul|gemm|bmm", re.IGNORECASE)
# A grouped matmul is not among these, since it skips the weights of groups without rows.
_READS_BOTH_OPERANDS = re.compile(r"(transpose|weightquant|quant)?(batch)?matmul(v\d)?")
_NAME, _OPERATOR, _BLOCKS = ("Op Name", "Name"), ("OP Type", "Type"), ("Block Dim", "Block Num")
_TENSORS = ("Input Shapes", "Input Data Types", "Input Formats", "Output Shapes")


class ProfiledKernel(NamedTuple):
    key: tuple[Any, ...]
    label: str  # Its operator, shapes and first type.
    calls: int
    times: BoardKernel  # Medians of its calls.


def profiled_kernels(sheet: Sheet, device: Device | None, op: str | None = None) -> list[ProfiledKernel]:
    """Those whose operator or name holds `op`, or by default the matmuls. The largest total time comes first."""
    pattern = _MATMUL if op is None else re.compile(re.escape(op), re.IGNORECASE)
    chosen = np.zeros(len(sheet), bool)
    for column in filter(None, (sheet.find(*_OPERATOR), op and sheet.find(*_NAME))):
        matches = sheet.parsed(column, lambda text: bool(pattern.search(text)), pa.bool_())
        chosen |= np.asarray(matches.fill_null(False))
    sheet = sheet.select(chosen | (op == ""))
    sheet = sheet.select(np.nansum([numbers(sheet, *names) for names in PIPE_COLUMNS.values()], axis=0) > 0)
    if not len(sheet):
        return []
    keys = {names[0]: _texts(sheet, *names) for names in (_OPERATOR, *zip(_TENSORS), _BLOCKS)}
    keys["name"] = pc.if_else(pc.equal(keys["Input Shapes"], ""), _texts(sheet, *_NAME), "")  # All else is unknown.
    timings = {pipe: numbers(sheet, *names) for pipe, names in PIPE_COLUMNS.items()}
    timings |= {"measured_us": numbers(sheet, "Task Duration(us)", "Duration(us)"), "blocks": numbers(sheet, *_BLOCKS)}
    timings |= {"mix_blocks": numbers(sheet, "Mix Block Dim", "Mix Block Num")}
    groups = pa.table(keys)
    arrays = {name: pa.array(values) for name, values in timings.items()}
    reduced, clock_mhz = reduce_repeats(groups, np.zeros(len(sheet)), arrays), _clock_mhz(sheet, timings["blocks"])
    rows = zip(groups.take(reduced.first_rows).to_pylist(), pa.table(reduced.figures).to_pylist(), strict=True)
    # Of the chips that it may be, the fastest gives a limit that holds for all.
    chips = [device] if device else fitting_devices(profiled_chip(sheet))
    gm_rate = max((chip.gm_bandwidth_bytes_per_s or math.inf for chip in chips), default=math.inf)
    kernels = [_kernel(key, figures, clock_mhz, gm_rate) for key, figures in rows if figures["measured_us"]]
    return sorted(kernels, key=lambda kernel: -kernel.calls * kernel.times.duration_us)


def profiled_chip(sheet: Sheet) -> pa.Table:
    return pa.Table.from_pylist([chip_figures(sheet)])


def profile_tables(kernels: list[ProfiledKernel], origin: str, options: ReadOptions) -> dict[str, pa.Table]:
    """A run for each kernel."""

    def identity(kernel: ProfiledKernel) -> dict[str, Any]:
        run_id = short_hash(origin, kernel, options.device, options.clock_mhz)
        return {"run_id": run_id, "case_id": kernel.label, "origin": origin, "backend": BACKEND}

    return board_tables([(identity(kernel), kernel.times) for kernel in kernels], options)


def _texts(sheet: Sheet, *names: str) -> pa.Array:
    column = sheet.find(*names)
    texts = pc.utf8_trim(sheet.text(column).fill_null(""), '"') if column else pa.repeat("", len(sheet))
    return pc.if_else(pc.equal(texts, "N/A"), "", texts)


def _clock_mhz(sheet: Sheet, blocks: np.ndarray) -> float | None:
    """Cycles are summed over the blocks. A kernel with more blocks than cores gives too low a clock, and is rare."""
    for cycles, time in (("aic_total_cycles", "aicore_time(us)"), ("aiv_total_cycles", "aiv_time(us)")):
        with np.errstate(divide="ignore", invalid="ignore"):
            clocks = numbers(sheet, cycles) / numbers(sheet, time) / blocks
        if len(clocks := clocks[np.isfinite(clocks) & (clocks > 0)]):
            return round(float(np.median(clocks)), -1)
    return None


def _kernel(key: dict[str, str], figures: dict[str, Any], clock_mhz: float | None, gm_rate: float) -> ProfiledKernel:
    pipe_us = {pipe: figures[pipe] for pipe in PIPE_COLUMNS if figures[pipe] is not None}
    cube, vector = (max(pipe_us.get(pipe, 0) for pipe in queued_pipes(side)) for side in ("AIC", "AIV"))
    cores = int((vector > cube and figures["mix_blocks"]) or figures["blocks"] or 0) or None
    words = (key["name"] or key["OP Type"], key["Input Shapes"].rstrip(";"), key["Input Data Types"].partition(";")[0])
    name, read_us = key["name"] or key["OP Type"], 1e6 * _operand_bytes(key) / gm_rate or None
    times = BoardKernel(figures["measured_us"], pipe_us, clock_mhz, cores, cores, name=name, least_read_us=read_us)
    return ProfiledKernel(tuple(key.values()), " ".join(filter(None, words)), figures["calls"], times)


def _operand_bytes(key: dict[str, str]) -> float:
    """0 where they are not known."""
    if not _READS_BOTH_OPERANDS.fullmatch(name_key(key["OP Type"])):
        return 0
    try:
        shapes, dtypes = map(parse_shape, key["Input Shapes"].split(";")[:2]), parse_dtypes(key["Input Data Types"])
        sizes = (DTYPE_BYTES[DTYPES.index(dtype)] for dtype in dtypes)
        return float(sum(math.prod(shape) * size for shape, size in zip(shapes, sizes, strict=False) if shape))
    except InputError:  # The pipes' times can be diagnosed without it.
        return 0
