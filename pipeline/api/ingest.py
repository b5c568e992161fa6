from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError
from pipeline.given_table import GivenTable

if TYPE_CHECKING:
    from pipeline.jobs.ingest.summary import IngestSummary


@command
def ingest(
    paths: Annotated[list[Path | GivenTable], Option("Files, or folders to search.", "PATH...")],
    *,
    name: Annotated[str | None, Option("Its name in the lake; {date} is today. Default: that of PATH.")] = None,
    device: Annotated[
        str | None, Option("The chip, for data that does not name it. There is no default.", "SKU")
    ] = None,
    cases: Annotated[
        Path | GivenTable | None, Option("Cases and plans, with a folder column that names their runs.", "FILE")
    ] = None,
    cores: Annotated[str, Option("Read only these cores, such as 0-2,5.", "LIST")] = "all",
    clock_mhz: options.Clock = None,
    elf: Annotated[Path | None, Option("The kernel built with -g, for source lines.", "FILE")] = None,
    elf_base: Annotated[str | None, Option("Where it was loaded, as 0x9000d0d000.", "ADDR")] = None,
    replace: Annotated[bool, Option("Replace inputs that have changed since, or were pruned.")] = False,
    params: options.Params = "default",
    overrides: options.Overrides = None,
    lake: options.Lake = options.DEFAULT_LAKE,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "IngestSummary":
    """Stores simulator output and timings. The result has its `name`, the table `inputs`, `notes` and `failures`."""
    from pipeline.jobs.cluster import check_options, start_early

    check_options(workers, scheduler)
    files = [path for path in paths if isinstance(path, Path)]
    if not scheduler and any(path.is_dir() or ".json" in path.name or path.suffix == ".db" for path in files):
        start_early("pipeline.jobs.ingest.task")

    from pipeline.hardware.devices import load_device
    from pipeline.jobs.ingest.run import prepare_ingest, run_ingest
    from pipeline.jobs.ingest.summary import IngestSummary
    from pipeline.readers.traces.core_list import parse_cores
    from pipeline.readers.traces.operands import program_counter
    from pipeline.readers.traces.options import ReadOptions

    base = program_counter(elf_base)
    if elf_base is not None and (base is None or elf is None):
        raise InputError(f"--elf-base {elf_base}: it needs --elf, and an address such as 0x9000d0d000")
    chip = load_device(device) if device else None
    reading = ReadOptions(chip, parse_cores(cores), clock_mhz, elf and elf.absolute(), base)
    job = prepare_ingest(paths, name, device, reading, replace)
    if cases:
        from pipeline.jobs.ingest.cases import add_cases  # Loads the model, which nothing else here needs.

        add_cases(job.items, cases, device, lambda sku: options.machine_from(sku, params, overrides))
    return IngestSummary(job, lake, run_ingest(job, lake, workers, scheduler))
