import logging
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options
from pipeline.errors import InputError

ClockOption = Annotated[
    int | None, typer.Option(min=10, max=20_000, metavar="MHZ", help="The simulator's clock, if not the chip's.")
]


def ingest(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders to search.")],
    name: Annotated[
        str | None, typer.Option("--name", help="Its name in the lake; {date} is today. Default: that of PATH.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="SKU", help="The chip, for data that does not name it. There is no default.")
    ] = None,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Cases and plans, with a folder column that names their runs.")
    ] = None,
    cores: Annotated[str, typer.Option(metavar="LIST", help="Read only these cores, such as 0-2,5.")] = "all",
    clock_mhz: ClockOption = None,
    elf: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The kernel built with -g, for source lines.")
    ] = None,
    elf_base: Annotated[str | None, typer.Option(metavar="ADDR", help="Where it was loaded, as 0x9000d0d000.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite inputs that have changed since.")] = False,
    params: options.ParamsOption = "default",
    assignments: options.SetOption = None,
    lake: options.LakeOption = options.DEFAULT_LAKE,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    format: options.FormatOption = options.Format.table,
    output: options.OutputOption = None,
) -> None:
    """Find, read and analyse simulator output, profiles and tables of measurements.

    One launch is one run, read from its richest source. Ingesting the same files again changes nothing.

    \b
    npupipe ingest npusim_20260901120000_matmul
    npupipe ingest OPPROF_* --name tuning --cores 0-2,5
    npupipe ingest runs/ --cases plans.csv --device Ascend950PR_9589
    npupipe ingest timings.csv --device Ascend910B3
    """
    from pipeline.jobs.cluster import check_options, start_early

    check_options(workers, scheduler)
    if not scheduler and any(path.is_dir() or ".json" in path.name or path.suffix == ".db" for path in paths):
        start_early("pipeline.jobs.ingest.task")

    from pipeline.jobs.ingest.run import IngestRequest, prepare_ingest, run_ingest
    from pipeline.jobs.ingest.summary import IngestSummary
    from pipeline.readers.traces.core_list import parse_cores
    from pipeline.readers.traces.operands import program_counter
    from pipeline.readers.traces.options import ReadOptions
    from pipeline.report.output import check_output, emit

    check_output(output)
    base = program_counter(elf_base)
    if elf_base is not None and (base is None or elf is None):
        raise InputError(f"--elf-base {elf_base}: it needs --elf, and an address such as 0x9000d0d000")
    reading = ReadOptions(None, parse_cores(cores), clock_mhz, elf and elf.absolute(), base)
    job = prepare_ingest(
        IngestRequest(
            paths, lambda sku: options.machine_from(sku, params, assignments), name, device, cases, reading, replace
        )
    )
    unchanged = run_ingest(job, lake, workers, scheduler)
    summary = IngestSummary(job, lake)
    is_for_eyes = output is None and format in (options.Format.table, options.Format.markdown)
    emit(summary.short_table() if is_for_eyes else summary.table(), format, output)
    log = logging.getLogger("npupipe")
    for note in summary.notes():
        log.warning("%s", note)
    log.info("%s", summary.account(lake, unchanged))
    if summary.failures:
        raise typer.Exit(options.EXIT_SOME_FAILED)
