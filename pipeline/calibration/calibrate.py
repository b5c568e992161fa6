"""Calibrates one data set: fits its events, then its timed kernels, and validates the result."""

import hashlib
import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.bmm.sampling import random_cases
from pipeline.calibration import validation
from pipeline.calibration.datasets import Dataset
from pipeline.calibration.intervals import NO_EVIDENCE
from pipeline.calibration.kernel_fit import KernelFit
from pipeline.calibration.kernels import Kernels, for_dtypes, load_kernels
from pipeline.calibration.trace_fit import fit_traces
from pipeline.calibration.unknowns import Estimate, determined_values, fittable, group_of, unknown, with_open_rates
from pipeline.errors import InputError
from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import METHOD_PARAMETERS, load_parameters
from pipeline.jobs.progress import progress_bar
from pipeline.lake.connection import connect
from pipeline.lake.steps import Steps
from pipeline.lake.store import replace_sweep_tables
from pipeline.lake.tables.registry import TABLES

_READS = ("runs", "events", "run_plans", "pipe_metrics", "measurements")
_WRITES = tuple(f"calibration_{name}" for name in ("fits", "residuals", "errors", "stages", "flips"))
_MEMORY = "2GB"
_FLIP_SAMPLE = 200  # Random cases, where the data has none of its own.
_POOR_FIT_PCT = 25


@dataclass
class Calibration:
    dataset: Dataset
    assumed: Machine
    estimates: list[Estimate]
    kernels: Kernels
    tables: dict[str, pa.Table] = field(default_factory=dict)  # Those of _WRITES.
    compared_cases: int = 0  # Among which flips were looked for.

    @property
    def fitted(self) -> Machine:
        """The chip's figures alone, without any method's."""
        return self.assumed.with_values(determined_values(self.estimates))


def calibrate(
    lake: Path, dataset: Dataset, machine: Machine, folds: int, fixed: Collection[str] = (), method: str | None = None
) -> Calibration:
    """`machine` holds the assumptions, and those named in `fixed` are not fitted.

    With fewer than two folds nothing is cross-validated. A `method` that the data lacks is refused before the work.
    """
    with (
        connect(lake, dataset.sweeps, _READS, memory=_MEMORY) as connection,
        progress_bar(f"Fitting {dataset.title}", 2 + folds) as advance,
    ):
        steps = Steps(connection, **dataset._asdict() | {"sweeps": list(dataset.sweeps)}, clock_mhz=machine.clock_mhz)
        has_runs = len(steps.rows("calibration/chosen_runs")) > 0
        kernels = load_kernels(steps, machine)
        if method is not None and method not in kernels.methods:
            raise InputError(f"--method {method}: the data has only {', '.join(kernels.methods) or 'traces'}")
        from_events, unsaid = fit_traces(steps, kernels, machine, fixed) if has_runs else ([], [])
        advance(1)
        # An instruction's own cost is better evidence than a total, so kernels fit only what events leave open.
        known = determined_values(from_events)
        informed = machine.with_values(known)
        kernel_fit = KernelFit(steps, informed, [*known, *fixed], dataset.source != "silicon", unsaid)
        from_kernels = kernel_fit.fit(kernels) if len(kernels) else []
        advance(1)
        result = Calibration(dataset, machine, _merged(machine, from_events, from_kernels, fixed), kernels)

        tables = {"calibration_fits": _fit_table(result)}
        if len(kernels):
            before = kernels.timings(machine, lambda _: {})
            after = kernels.timings(informed, kernel_fit.values_of(from_kernels))
            held_out = kernel_fit.held_out_us(kernels, max(folds, 1), advance)
            residuals = validation.residual_table(kernels, before, after, held_out, machine.clock_mhz)
            tables["calibration_residuals"] = residuals
            tables["calibration_errors"] = validation.error_table(steps, residuals)
            _warn_of_poor_fits(dataset, tables["calibration_errors"])
            tables["calibration_stages"] = validation.stage_table(steps, kernels, before, after, machine.clock_mhz)
            cases = kernels.table.take(np.unique(kernels.shapes, return_index=True)[1])
        else:
            cases = random_cases(_FLIP_SAMPLE, seed=0)
    chip_alone = for_dtypes(dict.fromkeys(METHOD_PARAMETERS, 0.0), machine.rated_dtypes)
    before_fit, after_fit = machine.with_values(chip_alone), result.fitted.with_values(chip_alone)
    tables["calibration_flips"] = validation.flip_table(cases, before_fit, after_fit)
    result.tables, result.compared_cases = (
        {name: _labelled(name, tables.get(name), dataset) for name in _WRITES},
        len(cases),
    )
    return result


def store(lake: Path, results: list[Calibration]) -> None:
    """Replaces what earlier calibrations of these data sets stored, all at once."""
    parts = {hashlib.sha256(result.dataset.title.encode()).hexdigest()[:16]: result.tables for result in results}
    replace_sweep_tables(lake, results[0].dataset.sweeps[-1], parts)


def _warn_of_poor_fits(dataset: Dataset, errors: pa.Table) -> None:
    for row in errors.to_pylist():
        error = row["held_out_pct"] or row["fitted_pct"]
        if row["grouping"] == "method" and error > _POOR_FIT_PCT:
            logging.getLogger("npupipe").warning(
                "%s: after the fit the model still misses %s by %.0f%% on average; do not rely on its times there.",
                *(dataset.title, row["name"], error),
            )


def _merged(
    machine: Machine, from_events: list[Estimate], from_kernels: list[Estimate], fixed: Collection[str]
) -> list[Estimate]:
    """The best evidence on each of the chip's parameters, whether there is any or not, and then the methods'."""
    merged = []
    for name in fittable(machine):
        found = [estimate for estimate in (*from_events, *from_kernels) if estimate.unknown.name == name]
        if found:
            merged.append(max(found, key=lambda estimate: (estimate.determined, estimate.samples > 0)))
        elif group_of(name) not in METHOD_PARAMETERS and not _defines_its_rate(name) and name not in fixed:
            missing = unknown(machine, name)
            reason = f"{NO_EVIDENCE}; it needs {missing.settle}"
            merged.append(Estimate(missing, missing.assumed, None, None, 0, "", reason))
    return with_open_rates(machine, merged) + [estimate for estimate in from_kernels if estimate.unknown.method]


def _defines_its_rate(name: str) -> bool:
    return name in ("cube_factor.bf16", "vector_factor.fp32")


def _fit_table(result: Calibration) -> pa.Table:
    theory, rows = load_parameters(result.assumed.device, "theory"), []
    for estimate in result.estimates:
        name, method, assumed = estimate.unknown[:3]
        row = estimate._asdict() | {"parameter": name, "method": method, "assumed": assumed}
        row |= {"status": "fitted" if estimate.determined else "undetermined", "verdict": estimate.verdict_on(assumed)}
        if not method:
            row |= {"theory": theory[name].value, "theory_verdict": estimate.verdict_on(theory[name].value)}
        rows.append(row)
    return pa.Table.from_pylist(rows, TABLES["calibration_fits"].arrow)


def _labelled(name: str, table: pa.Table | None, dataset: Dataset) -> pa.Table:
    schema = TABLES[name]
    table = schema.arrow.empty_table() if table is None else schema.conform(table)
    for column in ("device", "source", "variant"):
        values = pa.repeat(getattr(dataset, column), len(table))
        table = table.set_column(table.column_names.index(column), column, values)
    return table
