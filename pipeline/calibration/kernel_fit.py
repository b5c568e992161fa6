"""Fits the timing formula to timed kernels: SQL makes first estimates, which are refined through the formula.

A profile's CUBE, MTE2 and FIXP times are fitted too. Each pipe counts as about one observation, however many kernels
report it, because its counter also holds waits and start-up.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import product

import numpy as np
import pyarrow as pa

from pipeline.bmm.tables.plan_columns import named
from pipeline.bmm.timing.total import BOTTLENECKS
from pipeline.calibration import intervals, optima, solver
from pipeline.calibration.kernels import Kernels, ValuesOf, for_dtypes
from pipeline.calibration.timer import Timer
from pipeline.calibration.unknowns import (
    Estimate,
    Unknown,
    anchors,
    determined_values,
    fittable,
    group_of,
    rate_names,
    unknown,
)
from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import METHOD_PARAMETERS
from pipeline.lake.steps import Steps

# Kernels that the search for the optimum, the final fit, and the fit of one fold use at most.
SEARCHED, FITTED, FITTED_IN_A_FOLD = 400, 20_000, 1500
# Residuals are logarithms of the model's time over the measured one.
_NOISE = solver.Noise(expected=0.04, weight=2, least=0.002, unexplained=0.25)
# In the order of METHOD_PARAMETERS[1:]: clean, dirty, and three kinds of warm.
_L2_STATES = ((0.0, 0.0, 0.0), (0.8, 0.0, 0.0), (0.0, 0.2, 0.0), (0.0, 0.7, 0.0), (0.0, 0.7, 4.0))
# Each profiled pipe: the formula's term for it, how far its counter may be off on all kernels at once, and the least
# share of a kernel for which it must be busy. Below that, a counter holds mostly waits and start-up.
_PIPES = {"mte2_us": ("mte2", 0.05, 0.2), "mac_us": ("mmad", 0.015, 0.05), "fixp_us": ("fixpipe", 0.1, 0.4)}
# With one plan for each case, these only stand in for bandwidths and the launch, and the fit gets worse.
_PAUSES = ("chunk_pause_ns", "item_pause_ns")
_START_TICKS = 4  # That a counter may hold for each instruction of the core.
_USUAL_SPREAD = 0.02  # Repeats that lie further apart may be of two kinds, and their median of neither.


class KernelFit:
    """`machine` holds the assumed values, of which `fixed` are known already. On `unsaid` it passes no judgement."""

    def __init__(
        self, steps: Steps, machine: Machine, fixed: Iterable[str], simulated: bool, unsaid: Iterable[str] = ()
    ) -> None:
        self._steps, self._machine, self._fixed, self._unsaid = steps, machine, set(fixed), set(unsaid)
        self._simulated = simulated

    def fit(self, kernels: Kernels, most: int = FITTED) -> list[Estimate]:
        unknowns = unknowns_of(kernels, self._machine, self._fixed, self._simulated)
        if all(u.name in self._unsaid for u in unknowns):
            return []
        few = kernels.sample(SEARCHED)
        start = optima.search(problem_of(few, self._machine, unknowns), self._starts(few, unknowns))
        found = intervals.estimates(problem_of(kernels.sample(most), self._machine, unknowns), start)
        return [estimate for estimate in found if estimate.unknown.name not in self._unsaid]

    def values_of(self, found: Sequence[Estimate]) -> ValuesOf:
        dtypes = self._machine.rated_dtypes
        return lambda method: for_dtypes(determined_values(found, method), dtypes)

    def held_out_us(self, kernels: Kernels, folds: int, advance: Callable[[float], None]) -> np.ndarray:
        """Each kernel's time under a fit, from scratch, that saw no kernel of its shape. NaN if there is only one."""
        predicted = np.full(len(kernels), np.nan)
        fold_of = np.random.default_rng(0).permutation(kernels.shapes.max() + 1)[kernels.shapes] % folds
        for fold in np.unique(fold_of) if fold_of.any() else ():
            found = self.fit(kernels.take(np.flatnonzero(fold_of != fold)), FITTED_IN_A_FOLD)
            rows = np.flatnonzero(fold_of == fold)
            predicted[rows] = kernels.take(rows).timings(self._machine, self.values_of(found)).total
            advance(1)
        return predicted / self._machine.clock_mhz

    def _starts(self, kernels: Kernels, unknowns: list[Unknown]) -> Iterator[np.ndarray]:
        """First estimates under each L2 state, since a state that is not there has no slope that leads to it.

        An assumed cost that is too high can pass for another stage's limit, so the cold ones also get halved costs.
        """
        has_state = any(u.name == "l2_warm_share" for u in unknowns)
        halved = {u.name: u.assumed / 2 for u in unknowns if u.name in ("row_cost_ns", "t_cmd_ns")}
        states = _L2_STATES if has_state else _L2_STATES[:1]
        for shares, costs in (*product(states, [{}]), *product(states[:2], [halved])):
            given = dict(zip(METHOD_PARAMETERS[1:], shares, strict=True)) | costs
            first = self._first_estimates(kernels, unknowns, given)
            yield np.array([given.get(u.name, value) for u, value in zip(unknowns, first, strict=True)])

    def _first_estimates(self, kernels: Kernels, unknowns: list[Unknown], given: dict[str, float]) -> list[float]:
        machine, connection = self._machine, self._steps.connection
        values = for_dtypes(given | {"method_launch_us": 0.0}, machine.rated_dtypes)
        timings = kernels.timings(machine, lambda _: values)
        times = {
            "method": kernels.table["method"],
            "dtype": kernels.dtypes,
            "bottleneck": named(timings.bottleneck, BOTTLENECKS),
            "model_us": timings.total / machine.clock_mhz,
            "measured_us": kernels.measured_us,
        }
        connection.register("kernel_times", pa.table(times))
        connection.register("anchors", anchors(machine, {"cube": kernels.dtypes.tolist()}))
        rows = self._steps.rows("calibration/kernel_fit").to_pylist()
        scales = {row["parameter"]: row["scale"] for row in rows if row["scale"]}
        launches = {row["method"]: row["value"] for row in rows if row["method"] is not None}
        shared = min(launches.values()) if any(u.name == "launch_us" for u in unknowns) else 0.0
        return [
            launches[u.method] - shared
            if u.name == "method_launch_us"
            else u.assumed * scales.get(u.name, 1) + shared * (u.name == "launch_us")
            for u in unknowns
        ]


def unknowns_of(
    kernels: Kernels, machine: Machine, fixed: Collection[str] = (), simulated: bool = False
) -> list[Unknown]:
    rates = rate_names("cube", kernels.dtypes.tolist())
    names = [
        name
        for name in fittable(machine, by_kernels=True)
        if name not in fixed and group_of(name) not in METHOD_PARAMETERS
        if name in rates or not name.startswith("cube_")
    ]
    if not _has_rival_plans(kernels):
        names = [name for name in names if name not in _PAUSES]
    # A trace starts at the first instruction with an empty L2. Any other timing has a method's share in it.
    timed = [method for method in kernels.methods if not kernels.is_traced(method)]
    traced = len(timed) < len(kernels.methods)
    unknowns = [unknown(machine, name) for name in names if traced or name != "launch_us"]
    # A simulator starts with an empty L2, so its methods have only a launch cost.
    for method, name in product(timed, METHOD_PARAMETERS[:1] if simulated else METHOD_PARAMETERS):
        typed = f"{name}.{kernels.dtypes[kernels.methods[method].start]}"
        if typed not in fixed:
            unknowns.append(unknown(machine, typed, method)._replace(name=name))
    return unknowns


def _has_rival_plans(kernels: Kernels) -> bool:
    """Repeats are one kernel, so a case that one method timed twice ran under two plans."""
    return any(len(np.unique(kernels.shapes[rows])) < rows.stop - rows.start for rows in kernels.methods.values())


def problem_of(kernels: Kernels, machine: Machine, unknowns: list[Unknown]) -> solver.Problem:
    """A residual for each kernel's time, and then one for each pipe time that a profile gives."""
    timer, count = Timer(kernels, machine, unknowns), len(kernels)
    assumed = timer.timings(np.array([u.assumed for u in unknowns])).copy()
    parts = {"total": np.arange(count)}
    seen_us, errors, offsets = [kernels.measured_us], [kernels.spreads], [np.zeros(count)]
    # The formula follows the busiest core, and a profile gives the mean of all.
    rounds = assumed["full_rounds"] + assumed["last_pieces"] / kernels.plans.used_core_num
    idle = 1 - rounds / np.maximum(np.ceil(rounds), 1)
    for column, (term, offset, least) in _PIPES.items():
        us = kernels.table[column].fill_null(0).to_numpy()
        is_busy = (us > least * kernels.measured_us) & (assumed[term] > 0)
        rows = parts[term] = np.flatnonzero(is_busy & ~kernels.table["traced"].to_numpy())
        seen_us.append(us[rows])
        errors.append(np.hypot(idle[rows], _START_TICKS * assumed["instructions"][rows] / assumed[term][rows]))
        offsets.append(np.full(len(rows), offset))
    rows, log_ticks = np.concatenate(list(parts.values())), np.log(np.concatenate(seen_us) * machine.clock_mhz)
    pipes = [(term, own) for term, own in parts.items() if len(own) and term != "total"]

    def residuals(values: np.ndarray) -> np.ndarray:
        timings = timer.timings(values)
        ticks = np.concatenate([timings["total"], *(timings[term][own] for term, own in pipes)])
        return np.log(np.maximum(ticks, 1.0)) - log_ticks

    def shared_errors(values: np.ndarray) -> np.ndarray:
        totals = np.vstack([timer.shared_errors(values), np.maximum(kernels.spreads - _USUAL_SPREAD, 0)])
        return np.pad(totals, [(0, 0), (0, len(rows) - count)])

    methods = np.repeat(np.arange(len(kernels.methods)), [own.stop - own.start for own in kernels.methods.values()])
    # A chip's counters are the same under every method.
    kinds = np.concatenate([methods, *(np.full(len(own), -1 - number) for number, (_, own) in enumerate(pipes))])
    strata = np.unique(kinds, return_inverse=True)[1]
    alike = np.column_stack([strata, assumed["bottleneck"][rows], np.round(log_ticks / np.log(2))])
    return solver.Problem(
        unknowns,
        residuals,
        strata,
        clusters=np.unique(alike, axis=0, return_inverse=True)[1],
        samples=np.ones(len(rows), np.int64),
        noise=_NOISE,
        evidence="kernels",
        uses_prior=True,
        shapes=kernels.sizes[rows],
        least_shapes=lambda _: intervals.LEAST_SHAPES,
        methods=np.array(list(kernels.methods))[methods[rows]],
        errors=np.concatenate(errors),
        offsets=np.concatenate(offsets),
        shared_errors=shared_errors,
    )
