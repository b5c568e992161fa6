"""Fits traced runs: transfers through the simulator where their plan is known, and all else from the events alone."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from pipeline.bmm.layouts import preparation_ticks
from pipeline.calibration.event_fit import fit_events, is_exact
from pipeline.calibration.kernels import Kernels
from pipeline.calibration.replay_fit import fit_replays, replays_of
from pipeline.calibration.unknowns import Estimate, determined_values, fittable, group_of
from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import METHOD_PARAMETERS
from pipeline.lake.steps import Steps

_AT_THE_END = "barrier_ns"  # No opening shows it.
_LAUNCH = ("launch_us", "core_start_ns")


def fit_traces(
    steps: Steps, kernels: Kernels, machine: Machine, fixed: Collection[str]
) -> tuple[list[Estimate], list[str]]:
    """The estimates, and the parameters on which totals have nothing to add. `steps` must have built chosen_runs."""
    names = [name for name in fittable(machine) if name not in fixed and group_of(name) not in METHOD_PARAMETERS]
    transfers = [name for name in names if not is_exact(name)]
    steps.provide({"longer_starts": _longer_starts(kernels, machine)})
    if not transfers or not (replays := replays_of(steps, kernels, machine)):
        return fit_events(steps, machine, fixed), []
    found = fit_events(steps, machine, [*fixed, *transfers])
    # What the other pipes leave open stays free, since it sets the pace of the transfers.
    loose = [estimate.unknown.name for estimate in found if estimate.samples and not estimate.determined]
    known = determined_values(found)
    loose += [name for name in _LAUNCH if name in names and name not in known and name not in loose]
    replayed = fit_replays(replays, machine.with_values(known), [*transfers, *loose])
    # What a run's instructions leave open, its total seems to settle only through the formula's errors.
    all_traced = all(map(kernels.is_traced, kernels.methods))
    # With a ramp-up, no first load shows the launch alone, and only the replays tell the two apart.
    launch = [estimate for estimate in replayed if estimate.unknown.name in _LAUNCH and machine["ramp_up_ns"] > 0]
    return found + replayed[: len(transfers)] + launch, [name for name in names if all_traced and name != _AT_THE_END]


def _longer_starts(kernels: Kernels, machine: Machine) -> pa.Table:
    """The runs whose first load waits for more than the launch."""
    if "run" not in kernels.table.column_names:
        return pa.table({"run": pa.array([], pa.int32())})
    chip = machine.chips[0]
    longer = [preparation_ticks(chip, case) > 0 for case in kernels.cases]
    return kernels.table.select(["run"]).filter(np.array(longer, bool))
