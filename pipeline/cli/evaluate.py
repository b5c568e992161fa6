import logging
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import options
from pipeline.errors import InputError


def evaluate(
    plans: Annotated[Path, typer.Argument(help="Cases with plan columns, with or without the plan_ prefix.")],
    device: options.DeviceOption = None,
    params: options.ParamsOption = "default",
    assignments: options.SetOption = None,
    format: options.FormatOption = options.Format.table,
    output: options.OutputOption = None,
) -> None:
    """Scores your own plans, term by term, beside the best one.

    \b
    npupipe evaluate my_plans.csv
    npupipe evaluate result_recommend.csv --params theory -o scored.csv
    """
    from pipeline.bmm.tables import results
    from pipeline.readers.cases.read import has_plan, read_cases
    from pipeline.report.output import check_output
    from pipeline.report.text.plans import emit_evaluation
    from pipeline.report.text.stated_plans import with_not_followed

    check_output(output)
    table = read_cases(plans)
    planned = has_plan(table)
    if not planned.any():
        raise InputError(f"{plans}: no plan columns, such as branch or base_m; `npupipe recommend` takes plain cases")
    if not planned.all():
        logging.getLogger("npupipe").warning(
            "%s: left out case %s, which states no plan, and all such rows, %d in all.",
            plans,
            table["case_id"][int(planned.argmin())],
            (~planned).sum(),
        )
        table = table.filter(planned)
    result = results.for_each_device(
        table, device, lambda sku: options.machine_from(sku, params, assignments), results.evaluate
    )
    emit_evaluation(with_not_followed(table, result), format, output)
