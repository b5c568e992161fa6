import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options


class Source(StrEnum):
    silicon = "silicon"
    vendor_sim = "vendor_sim"
    embedded = "embedded"


def calibrate(
    name: Annotated[
        list[str] | None, typer.Option("--name", help="The sweep; repeat it to pool several. Default: the latest.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write a .toml file that --params takes.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the CSV tables. Default: results/NAME.")] = None,
    device: Annotated[
        str | None, typer.Option(metavar="SKU", help="Only this chip's data, and traces that name no chip.")
    ] = None,
    source: Annotated[Source | None, typer.Option(case_sensitive=False, help="Only data of this source.")] = None,
    variant: Annotated[str | None, typer.Option(help="Only this variant of a sweep, as runs.variant has it.")] = None,
    method: Annotated[
        str | None, typer.Option(help="Whose launch cost and L2 state the file gets, where methods share a dtype.")
    ] = None,
    folds: Annotated[int, typer.Option(min=0, max=100, help="Folds of the cross-validation; 0 skips it.")] = 5,
    params: Annotated[
        str, typer.Option(metavar="SET", help="The assumptions: default, datasheet, theory or a parameter file.")
    ] = "default",
    assignments: options.SetOption = None,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Take this parameter as known; repeat it for more.")
    ] = None,
    lake: options.LakeOption = options.DEFAULT_LAKE,
    format: options.FormatOption = options.Format.table,
) -> None:
    """Fit the model's parameters to measurements, profiles and traces, and validate the fit.

    \b
    npupipe ingest measurements.csv && npupipe calibrate -o params.toml
    npupipe sweep calibration --set t_cmd_ns=50 && npupipe calibrate
    npupipe calibrate --name monday --name tuesday --device Ascend910B2 --params theory
    """
    from pipeline.calibration import calibrate as fitting
    from pipeline.calibration.datasets import find_datasets, the_one_to_write
    from pipeline.calibration.parameter_file import check_destination, write_calibration
    from pipeline.errors import InputError
    from pipeline.hardware.parameters import checked_values
    from pipeline.report.text import calibration as report
    from pipeline.report.text.sweep_summary import results_folder

    log = logging.getLogger("npupipe")
    check_destination(output)
    if method and not output:
        raise InputError("--method picks what goes into the parameter file; add -o params.toml")
    fixed = checked_values(dict.fromkeys(fix or [], 1), "--fix")
    datasets = find_datasets(lake, name or [], device, source and source.value, variant)
    written = the_one_to_write(datasets) if output else None
    machines = [options.machine_from(device or dataset.device, params, assignments) for dataset in datasets]
    folder = results_folder(out, datasets[0].sweeps[-1])
    results = []
    for dataset, machine in zip(datasets, machines, strict=True):
        result = fitting.calibrate(lake, dataset, machine, folds, fixed, method if dataset == written else None)
        fitting.store(lake, result)
        results.append(result.tables)
        if format in ("table", "markdown"):
            report.emit_calibration(dataset.title, result.tables, params, result.compared_cases, format)
            print()
        if output and dataset == written:
            write_calibration(result, output, method)
            log.info("Wrote %s from the %s data; use it with --params %s", output, dataset.source, output)
    if format in ("csv", "json"):
        report.emit_fits(results, format)
    report.write_csv_files(results, folder)
    log.info("The tables are in %s", folder)
