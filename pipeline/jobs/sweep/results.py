"""The rows that a case's runs become, and the rule that picks its plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.search.preference import tie_share
from pipeline.jobs.external.run import ExternalBackend
from pipeline.jobs.sweep.batches import may_skip_ahead
from pipeline.jobs.sweep.candidates import Candidates
from pipeline.lake.tables.runs import RUNS
from pipeline.short_hash import short_hash
from pipeline.sim.lower.program_size import program_sizes

Run = dict[str, Any]  # A row of RUNS. Its status is None until it has run.


@dataclass(frozen=True)
class Job:
    """What all tasks of a sweep share."""

    lake: Path
    sweep: str
    staging: Path
    origin: str
    top: int
    max_events: int
    backend: str
    backend_version: str
    external: ExternalBackend | None

    @property
    def may_skip_ahead(self) -> bool:
        return may_skip_ahead(self.max_events, self.external is not None)

    def too_large(self, size: str) -> Run:
        return {"status": "skipped", "error": f"{size}, above the limit of {self.max_events:,} events (--max-events)"}


class Results:
    """A run for each plan to time. Rows are those of `candidates`."""

    def __init__(self, job: Job, candidates: Candidates) -> None:
        self.table = candidates.as_table()
        self.cases, self.plans = map(np.asarray, candidates.programs())  # A recarray is slow to slice.
        self.rows_by_case = [range(start, stop) for start, stop in pairwise(candidates.starts.tolist())]
        group, machine = candidates.group, candidates.group.machine
        self.machine, self.is_user_plan, self.timed = machine, candidates.is_user_plan, candidates.timed
        self._needs_kernel = pc.not_equal(self.table["plan_note"], "").to_numpy()
        self._may_be_picked = ~(self._needs_kernel & group.deployable)
        self._low_share = pc.divide(self.table["speedup_low"], self.table["speedup_vs_vendor"]).to_numpy()
        shared = dict.fromkeys(RUNS.arrow.names) | {
            "variant": group.variant,
            "source": "vendor_sim" if job.external else "embedded",
            "backend": job.backend,
            "device": machine.device.sku,
            "clock_mhz": machine.clock_mhz,
            "origin": job.origin,
            "events_stored": False,
        }
        inputs = (group.machine_digest, job.backend, job.backend_version)
        feasible = self.table["feasible"].to_numpy()
        sizes = iter(program_sizes(self.cases[feasible], self.plans[feasible])[:, 0].tolist())
        self.runs: list[Run] = []
        facts = self.table.select(["case_id", "case_key", "family", "rank", "is_vendor", "feasible", "violations"])
        for fact, plan in zip(facts.to_pylist(), self.plans.tolist(), strict=True):
            run = shared | fact | {"run_id": short_hash(fact["case_key"], plan, inputs), "plan_rank": fact["rank"]}
            if not fact["feasible"]:
                run |= {"status": "skipped", "error": f"the plan is infeasible: {fact['violations']}"}
            elif (instructions := next(sizes)) > job.max_events:
                large = job.too_large(f"about {instructions:,} instructions")
                run |= {"skips_ahead": True} if job.may_skip_ahead else large
            self.runs.append(run)

    def has_failed(self, rows: range) -> bool:
        return any(self.runs[row]["status"] == "failed" for row in rows)

    def measured_pick(self, rows: range) -> int | None:
        """The fastest on the chip. The stock plan takes part if it was timed too, and wins a tie."""
        timed = [row for row in rows if self.timed[row] and self.runs[row]["feasible"] and self._may_be_picked[row]]
        if len(timed) < sum(bool(self.timed[row]) for row in rows) and all(
            self.runs[row]["is_vendor"] for row in timed
        ):
            return None  # No timed plan is left to hold the stock operator against.
        return min(timed, key=lambda row: (self.timed[row].timed_us, not self.runs[row]["is_vendor"]), default=None)

    def best(self, rows: range) -> int | None:
        """Among near ties: the stock plan, then one that needs no new kernel, then the highest low end."""
        if (measured := self.measured_pick(rows)) is not None:
            return measured
        times = {row: self.runs[row]["total_us"] for row in rows if self._may_be_picked[row]}
        times, tie = {row: time for row, time in times.items() if time is not None}, tie_share(self.machine)
        limit = (1 + tie) * min(times.values(), default=0)

        def effort_and_risk(row: int) -> tuple[object, ...]:
            is_new = not self.runs[row]["is_vendor"]
            return (is_new, self._needs_kernel[row], times[row] / self._low_share[row]) if tie else (is_new,)

        return min((row for row in times if times[row] <= limit), key=effort_and_risk, default=None)

    def pick(self, rows: range) -> int:
        """The model's best stays the pick when it has no simulated time for another plan to beat."""
        best = self.best(rows)
        is_unopposed = self.runs[rows[0]]["total_us"] is None and self.measured_pick(rows) is None
        return rows[0] if best is None or is_unopposed else best

    def run_tables(self, rows: Sequence[int]) -> dict[str, pa.Table]:
        runs = pa.Table.from_pylist([self.runs[row] for row in rows], RUNS.arrow)
        plans = self.table.take(np.array(rows, np.int64))
        return {"runs": runs, "run_plans": plans.append_column("run_id", runs["run_id"])}

    def case_tables(self, cases: Sequence[range]) -> dict[str, pa.Table]:
        """runs, run_plans and recommendations."""
        tables = self.run_tables([row for rows in cases for row in rows])
        picks, stock_us = [], []
        for rows in cases:
            pick = self.pick(rows)
            picks += [row == pick for row in rows]
            stock_times = (self.runs[row]["total_us"] for row in rows if self.runs[row]["is_vendor"])
            stock_us += [next(stock_times, None)] * len(rows)
        runs, stock = tables["runs"], pa.array(stock_us, pa.float64())
        added = {name: runs[name] for name in ("variant", "device", "status")} | {
            "is_pick": pa.array(picks, pa.bool_()),
            "sim_us": runs["total_us"],
            "vendor_sim_us": stock,
            "sim_speedup_vs_vendor": pc.divide(stock, runs["total_us"]),
        }
        added |= self._measured_columns(cases)
        plans = tables["run_plans"]
        scale = pc.divide(added["sim_speedup_vs_vendor"], plans["speedup_vs_vendor"])
        added |= {f"sim_{name}": pc.multiply(plans[name], scale) for name in ("speedup_low", "speedup_high")}
        return tables | {"recommendations": pa.table(dict(zip(plans.column_names, plans.columns, strict=True)) | added)}

    def _measured_columns(self, cases: Sequence[range]) -> dict[str, pa.Array]:
        """Two methods may add different overheads, so a plan is held only against the same method's stock time."""
        times, stock_times, marks = [], [], []
        for rows in cases:
            pick = self.measured_pick(rows)
            stock = next((self.timed[row] for row in rows if self.runs[row]["is_vendor"]), None)
            for row in rows:
                own = self.timed[row]
                marks.append(row == pick)
                times.append(own and own.timed_us)
                is_paired = own and stock and not stock.has_plan and own.method == stock.method
                stock_times.append(stock.timed_us if stock and is_paired else None)
        return {
            "is_measured": pa.array(marks, pa.bool_()),
            "timed_us": pa.array(times, pa.float64()),
            "vendor_timed_us": pa.array(stock_times, pa.float64()),
        }
