"""A folder that times plans, and the stock operator, on an NPU host that has no npupipe."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import CASES, Case, is_dense_bmm
from pipeline.bmm.nest import can_fold
from pipeline.bmm.tables import results
from pipeline.bmm.tables.plan_columns import PLAN_COLUMNS
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.deploy.export.folder import write_files
from pipeline.deploy.kernel.emit import emit_kernel
from pipeline.deploy.kernel.refusals import TARGETS, NoKernel, refuse_if, require_plain_bmm
from pipeline.errors import InputError
from pipeline.hardware.dtypes import DTYPES
from pipeline.hardware.machine import Machine
from pipeline.readers.cases.read import has_plan
from pipeline.readers.sheets.formula_guard import guarded
from pipeline.records import Records
from pipeline.report.data_formats import as_text, csv_chunks

SCRIPT = "run.py"
_PLAN_NAMES = [column.name for column in PLAN_COLUMNS if column.name not in ("plan_case_id", "plan_npu", "plan_note")]
_STOCK_OUTPUTS = {
    "fp16": ["fp16"],
    "bf16": ["bf16"],
    "fp32": ["fp32"],
    "hf32": ["fp32"],
    "int8": ["fp16", "bf16", "int32"],
}


class RunFolder:
    """Collects runs in memory, and writes nothing until `write`."""

    def __init__(self) -> None:
        self._runs: dict[str, dict[str, Any]] = {}
        self._kernels: dict[str, str] = {}
        self._tables: list[pa.Table] = []
        self._copies: Counter[str] = Counter()

    def add(self, table: pa.Table, machine: Machine) -> pa.Table:
        """A run for each row: the kernel of its plan, or the stock operator if it has no plan.

        Gives the rows' results, with `run` and `kernel`, or else the `reason` why the row is left out.
        """
        planned, (cases, stock) = has_plan(table), results.prepare(table, machine)
        plans = stock.plans.copy()
        plans[planned] = plan_records(table.filter(planned), cases[planned], machine)
        choices = results.Choices(np.arange(len(plans)), plans, np.zeros(len(plans), np.int64))
        result = results.describe(table, cases, stock, choices, machine)
        stated = _stated_in_full(result, planned, machine)
        cells = [guarded(as_text(column.combine_chunks())).fill_null("") for column in stated.columns]
        outcomes: list[tuple[str | None, str | None, str]] = []
        for index, row in enumerate(pa.table(cells, stated.column_names).to_pylist()):
            try:
                refuse_if(planned[index] and result["violations"][index].as_py(), result["violations"][index].as_py())
                plan = plans[index : index + 1] if planned[index] else None
                outcomes.append((*self._add_run(row, cases[index : index + 1], plan, machine), ""))
            except NoKernel as refusal:
                outcomes.append((None, None, str(refusal)))
        names, kernels, reasons = (pa.array(column, pa.string()) for column in zip(*outcomes, strict=True))
        self._tables.append(stated.add_column(0, "run", names).filter(names.is_valid()))
        columns = dict(zip(result.column_names, result.columns, strict=True))
        return pa.table(columns | {"run": names, "kernel": kernels, "reason": reasons})

    def _add_run(self, row: dict[str, str], cases: Records, plans: Records, machine: Machine) -> tuple[str, str | None]:
        run = _tensors(cases[0]) | {"kernel": None}
        if plans is None:
            require_stock_call(cases)
        else:
            kernel = emit_kernel(cases, plans, machine)
            self._kernels[kernel.name] = kernel.source
            run |= {
                "kernel": kernel.name,
                "cores": int(plans[0].used_core_num),
                "target": TARGETS[machine.chips[0].arch],
            }
        digest = hashlib.sha256(json.dumps([row, run]).encode()).hexdigest()[:10]
        self._copies[digest] += 1
        name = f"run_{digest}_{self._copies[digest]}"
        self._runs[name] = run | {"row": {"run": name} | row}
        return name, run["kernel"]

    def contents(self) -> dict[str, bytes]:
        table = pa.concat_tables(self._tables).combine_chunks()
        return {
            SCRIPT: (files(__package__) / "run_script.py").read_bytes(),
            **{f"kernels/{name}.py": source.encode() for name, source in self._kernels.items()},
            "plans.csv": b"".join(csv_chunks(table.column_names, table.to_batches())),
            "runs.json": json.dumps(self._runs).encode(),
        }

    def write(self, folder: Path) -> None:
        write_files(folder, self.contents())


def write_run_folder(
    table: pa.Table, folder: Path, machine_for: Callable[[str | None], Machine], device: str | None = None
) -> pa.Table:
    """`RunFolder.add` for rows that may name several chips. It writes nothing if no row can run."""
    runs = RunFolder()
    result = results.for_each_device(table, device, machine_for, runs.add).drop_columns("case_row")
    if result["run"].null_count == result.num_rows:
        raise InputError(f"nothing can run; case {result['case_id'][0]}: {result['reason'][0]}")
    runs.write(folder)
    return result


def require_stock_call(cases: Records) -> None:
    """Raises NoKernel unless one call of torch_npu computes this one case."""
    case = cases[0]
    dtype_a, dtype_b, dtype_c = DTYPES[case.dtype_a], DTYPES[case.dtype_b], DTYPES[case.dtype_c]
    require_plain_bmm(cases)
    refuse_if(
        dtype_a != dtype_b or dtype_c not in _STOCK_OUTPUTS.get(dtype_a, ()),
        f"the script has no stock call for {dtype_a} x {dtype_b} to {dtype_c}",
    )
    refuse_if(not is_dense_bmm(case), "the script has no stock call for groups, pitches or scales")
    refuse_if(case.k == 0, "with K = 0, torch does not call the operator")
    refuse_if(
        case.has_bias and (dtype_a == "int8" or not can_fold(case)),
        "the script passes a bias only with floats, one B and a batch that folds into M",
    )


def _stated_in_full(result: pa.Table, planned: np.ndarray, machine: Machine) -> pa.Table:
    """What a measurement table says about a run. The stock operator's row has no plan."""
    columns = {name: result[name] for name in (*CASES.arrow.names, "family") if name in result.column_names}
    own_rows = pa.array(np.arange(len(planned)), mask=~planned)
    columns["device"] = pa.repeat(machine.device.sku, len(planned))
    return pa.table(columns | {name: result[name].take(own_rows) for name in _PLAN_NAMES})


def _tensors(case: Case) -> dict[str, Any]:
    """The operands as they are stored, without leading batch axes of 1."""
    run: dict[str, Any] = {name: bool(getattr(case, name)) for name in ("trans_a", "trans_b", "has_bias")}
    for name, axes, matrix in (
        ("stored_a", case.axes_a, (case.k, case.m) if case.trans_a else (case.m, case.k)),
        ("stored_b", case.axes_b, (case.n, case.k) if case.trans_b else (case.k, case.n)),
    ):
        run[name] = [int(length) for length in (*axes[axes.cumprod() > 1], *matrix)]
    return run | {"n": int(case.n), "dtype_a": DTYPES[case.dtype_a], "dtype_c": DTYPES[case.dtype_c]}
