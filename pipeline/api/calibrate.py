from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.calibration.calibrate import Calibration


class Calibrated(NamedTuple):
    """The lake's calibration tables, over all data sets."""

    fits: options.Table
    residuals: options.Table
    errors: options.Table
    stages: options.Table
    flips: options.Table
    by_dataset: "list[Calibration]"  # The parameter file is from the first.
    folder: Path  # Of the CSV files.


@command
def calibrate(
    *,
    name: Annotated[list[str] | None, Option("The sweep; repeat it to pool several. Default: the latest.")] = None,
    output: Annotated[
        Path | None, Option("Write a .toml file that --params takes.", "FILE", flags=("-o", "--output"))
    ] = None,
    out: options.Out = None,
    device: Annotated[str | None, Option("Only this chip's data, and traces that name no chip.", "SKU")] = None,
    source: Annotated[Literal["silicon", "vendor_sim", "embedded"] | None, Option("Only data of this source.")] = None,
    variant: Annotated[str | None, Option("Only this variant of a sweep, as runs.variant has it.")] = None,
    method: Annotated[
        str | None, Option("Whose launch cost and L2 state the file gets, where methods share a dtype.")
    ] = None,
    folds: Annotated[int, Option("Folds of the cross-validation; 0 skips it.", min=0, max=100)] = 5,
    params: Annotated[
        str, Option("The assumptions: default, datasheet, theory or a parameter file.", "SET")
    ] = "default",
    overrides: options.Overrides = None,
    fix: Annotated[list[str] | None, Option("Take this parameter as known; repeat it for more.", "NAME")] = None,
    lake: options.Lake = options.DEFAULT_LAKE,
) -> Calibrated:
    """Fits the model's parameters to the lake's measurements and traces, and validates the fit."""
    import pyarrow as pa

    from pipeline.calibration import calibrate as fitting
    from pipeline.calibration.datasets import find_datasets, the_one_to_write
    from pipeline.calibration.parameter_file import check_destination, write_calibration
    from pipeline.hardware.parameters import checked_values
    from pipeline.report.output import write_result
    from pipeline.report.text.sweep_summary import results_folder

    check_destination(output)
    if method and not output:
        raise InputError("--method picks what goes into the parameter file; add -o params.toml")
    fixed = checked_values(dict.fromkeys(fix or [], 1), "--fix")
    datasets = find_datasets(lake, name or [], device, source, variant)
    written = the_one_to_write(datasets) if output else None
    machines = [options.machine_from(device or dataset.device, params, overrides, True) for dataset in datasets]
    folder = results_folder(
        out, datasets[0].sweeps[-1], (f"calibration_{table}.csv" for table in Calibrated._fields[:5])
    )
    results = []
    for dataset, machine in zip(datasets, machines, strict=True):
        results.append(fitting.calibrate(lake, dataset, machine, folds, fixed, method if dataset == written else None))
    fitting.store(lake, results)
    if output and written:
        write_calibration(results[datasets.index(written)], output, method)
    tables = {}
    for table in results[0].tables:
        rows = tables[table.removeprefix("calibration_")] = pa.concat_tables(result.tables[table] for result in results)
        write_result(rows, folder / f"{table}.csv")
    return Calibrated(**tables, by_dataset=results, folder=folder)
