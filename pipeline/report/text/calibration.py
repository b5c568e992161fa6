"""What `calibrate` prints."""

import logging
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.calibration.calibrate import Calibration
from pipeline.report.output import emit

if TYPE_CHECKING:
    from pipeline.calibration.design.experiment import Experiment

_WORST, _FLIPS, _GROUPS, _CALLS = 5, 5, 12, 20
_SHAPE = ("batch", "m", "n", "k", "dtype")
_ESTIMATE = ("assumed", "value", "low", "high")
_FIGURES = (*_ESTIMATE, "theory")
_FIT_COLUMNS = ("parameter", "method", *_ESTIMATE, "samples", "verdict", "theory", "theory_verdict", "reason")
_EMBEDDED = (
    "These runs come from the embedded simulator, so the fit only tests the method. It says nothing about a chip."
)


def emit_fits(fits: pa.Table, format: str) -> None:
    """For programs: the one table of parameters."""
    if "embedded" in fits["source"].to_pylist():
        logging.getLogger("npupipe").info(_EMBEDDED)
    emit(fits, format)
    for device in dict.fromkeys(fits.filter(pc.field("status") == "undetermined")["device"].to_pylist()):
        logging.getLogger("npupipe").info(_how_to_settle(device))


def _how_to_settle(device: str) -> str:
    return (
        f"To settle what is undetermined: npupipe experiment --device {shlex.quote(device)} --budget 50 -o runs\n"
        "Give it your cases for their types and close calls. What only traces show needs `npupipe sweep calibration`."
    )


def emit_experiment(result: "Experiment", format: str) -> None:
    if format in ("csv", "json"):
        emit(result.parameters, format)
        return
    mark = "### " * (format == "markdown")
    runs = Counter(result.runs["family"].to_pylist())
    rows = result.parameters.to_pylist()
    view = {
        "parameter": [row["parameter"] for row in rows],
        "assumed": [_figure(row["assumed"]) for row in rows],
        "now": [_plus_minus(row["plus_minus_now"], "") for row in rows],
        "expected": [_plus_minus(row["plus_minus"], "undetermined") for row in rows],
        "runs_chosen_for_it": [runs[row["parameter"]] for row in rows],
    }
    print(f"{mark}The 95% interval to expect from these runs alone, with 2% noise and a model that fits\n")
    emit(pa.table({name: column for name, column in view.items() if any(column)}), format)
    if calls := result.close_calls:
        timed = pc.sum(calls["both_timed"]).as_py()
        print(f"\n{mark}{len(calls):,} close calls, by the time at stake; both sides of {timed:,} are timed\n")
        emit(calls[:_CALLS], format)


def _plus_minus(reach: float | None, otherwise: str) -> str:
    return otherwise if reach is None else f"+-{float(f'{reach:.2g}'):g}"


def emit_calibration(result: Calibration, assumptions: str, format: str) -> None:
    def section(heading: str, table: pa.Table, columns: Sequence[str]) -> None:
        if len(table):
            print(f"\n{'### ' * (format == 'markdown')}{heading}\n")
            emit(table, format, columns=[name for name in columns if any(table[name].to_pylist())])

    tables, compared_cases = result.tables, result.compared_cases
    fits = tables["calibration_fits"]
    print(f"{'## ' * (format == 'markdown')}{result.dataset.title}")
    embedded = fits["source"][0].as_py() == "embedded"
    if embedded:
        print(_EMBEDDED)
    fitted = fits.filter(pc.field("status") == "fitted")
    # Our own simulator cannot refute or confirm a claim about a chip.
    shown = [name for name in _FIT_COLUMNS if not (embedded and name.startswith("theory"))]
    section(f"Fitted, with 95% intervals; assumed is {assumptions}", _with_short_figures(fitted), shown)
    if not len(fitted):
        print("\nThe data determines no parameter.")
    if not embedded:
        _print_verdicts_on_theory(fitted.to_pylist())

    undetermined = fits.filter(pc.field("status") == "undetermined")
    touched = _with_short_figures(undetermined.filter(pc.field("samples") > 0))
    section("Undetermined, and left as assumed", touched, ("parameter", "method", "assumed", "reason"))
    if untouched := _by_group(undetermined.filter(pc.field("samples") == 0)["parameter"].to_pylist()):
        print(f"\nAlso undetermined, since nothing in the data depends on them: {untouched}.")
    if len(undetermined):
        print(f"\n{_how_to_settle(result.dataset.device)}")

    residuals = tables["calibration_residuals"]
    is_cross_validated = residuals["held_out_us"].null_count < len(residuals)
    worst = residuals.take(pc.sort_indices(pc.negate(pc.abs(residuals["error_pct"])))[:_WORST])
    section(
        "Mean absolute error in percent" + "; held_out is cross-validated" * is_cross_validated,
        _useful_groups(tables["calibration_errors"]),
        ("grouping", "name", "kernels", "before_pct", "fitted_pct", "held_out_pct", "held_out_p90_pct"),
    )
    section(
        "Worst residuals",
        worst.filter(pc.field("error_pct").is_valid()),
        (*_SHAPE, "branch", "bottleneck", "measured_us", "held_out_us", "error_pct"),
    )
    section(
        "Median error of each stage against its pipe's busy time, in percent; only the latter includes start-up",
        tables["calibration_stages"],
        ("stage", "kernels", "before_pct", "fitted_pct", "bias_pct"),
    )
    flips = tables["calibration_flips"]
    count = f"{len(flips):,} of {compared_cases:,} {'recommendations' if len(residuals) else 'random cases'} flip"
    section(count, flips[:_FLIPS], (*_SHAPE, "plan_before", "plan_after", "gain_pct"))
    if not len(flips):
        print(f"\n{count}.")


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 1000 else f"{round(value, 3):.4g}"


def _with_short_figures(fits: pa.Table) -> pa.Table:
    """A column holds bandwidths and shares, which no one number of decimals suits."""
    texts = {name: pa.array(map(_figure, fits[name].to_pylist()), pa.string()) for name in _FIGURES}
    return pa.table({name: texts.get(name, fits[name]) for name in fits.column_names})


def _print_verdicts_on_theory(fitted: list[dict[str, Any]]) -> None:
    for verdict, verb in (("refuted", "refutes"), ("confirmed", "confirms")):
        claims = [
            f"{row['parameter']} = {_figure(row['theory'])} (fitted {_figure(row['value'])})"
            for row in fitted
            if row["theory_verdict"] == verdict
        ]
        if claims:
            print(f"\nThe data {verb} theory's {', '.join(claims)}.")


def _by_group(names: list[str]) -> str:
    groups: dict[str, list[str]] = {}
    for name in names:
        group, _, dtype = name.partition(".")
        groups.setdefault(group, []).extend([dtype] if dtype else [])
    return ", ".join(f"{group} ({' '.join(dtypes)})" if dtypes else group for group, dtypes in groups.items())


def _useful_groups(errors: pa.Table) -> pa.Table:
    """Leaves out a grouping with one group, which repeats the first row, and all but the first groups of a long one."""
    groupings = errors["grouping"].to_pylist()
    wanted = [
        (grouping == "all" or groupings.count(grouping) > 1) and row - groupings.index(grouping) < _GROUPS
        for row, grouping in enumerate(groupings)
    ]
    return errors.filter(pa.array(wanted, pa.bool_()))
