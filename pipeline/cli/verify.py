import logging
import os
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli import options
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.hardware.machine import Machine


def verify(
    cases: options.CasesArgument = None,
    shape: options.ShapeOption = None,
    dtype: options.DtypeOption = None,
    trans_a: options.TransAOption = False,
    trans_b: options.TransBOption = False,
    bias: options.BiasOption = False,
    branch: options.BranchOption = None,
    top: options.TopOption = 1,
    stock: Annotated[bool, typer.Option("--stock", help="Verify the stock operator's plan too.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="Of the random inputs.")] = 0,
    device: options.DeviceOption = None,
    params: options.ParamsOption = "default",
    assignments: options.SetOption = None,
    format: options.FormatOption = options.Format.table,
    output: options.OutputOption = None,
) -> None:
    """Replays plans on numbers and checks the result: your own, or else the recommended ones.

    \b
    npupipe verify --shape 4,128,128,16384 --top 3
    npupipe verify my_plans.csv
    """
    # The replay is many small products, on which BLAS threads only spin: six times slower on a busy machine.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import pyarrow as pa

    from pipeline.bmm.tables.results import for_each_device
    from pipeline.jobs.progress import progress_bar
    from pipeline.readers.cases.read import has_plan
    from pipeline.report.output import check_output, emit
    from pipeline.report.text.plans import plan_outline, wants_everything
    from pipeline.sim.replay.verification import FAILED, PASSED, SKIPPED, VERDICTS, plans_to_verify, with_verdicts

    check_output(output)
    table = options.cases_from(cases, shape, dtype, trans_a, trans_b, bias, device)
    if (branch or top > 1) and has_plan(table).all():
        raise InputError("--branch and --top choose among recommended plans, and every row has a plan of its own")

    def verify_on(rows: pa.Table, machine: "Machine") -> pa.Table:
        plans = plans_to_verify(rows, has_plan(rows), machine, top, branch, stock)
        with progress_bar("Verifying", plans.num_rows) as advance:
            return with_verdicts(plans, machine, seed, advance)

    result = for_each_device(table, device, lambda sku: options.machine_from(sku, params, assignments), verify_on)
    counts = Counter(result["status"].to_pylist())
    if counts[SKIPPED] == result.num_rows:
        raise InputError(f"nothing could be verified; case {result['case_id'][0]}: {result['reason'][0]}")
    view = {name: result[name] for name in ("case_id", "rank", "is_vendor")} | plan_outline(result)
    view |= {name: result[name] for name in VERDICTS.names}
    emit(result.drop_columns("case_row") if wants_everything(format, output) else pa.table(view), format, output)
    logging.getLogger("npupipe").info(", ".join(f"{counts[status]} {status}" for status in (PASSED, FAILED, SKIPPED)))
    if counts[FAILED]:
        raise typer.Exit(options.EXIT_SOME_FAILED)
