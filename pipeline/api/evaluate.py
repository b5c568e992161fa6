import logging
from pathlib import Path
from typing import Annotated

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError
from pipeline.given_table import GivenTable


@command
def evaluate(
    plans: Annotated[Path | GivenTable, Option("Cases with plan columns, with or without the plan_ prefix.")],
    *,
    device: options.Device = None,
    params: options.Params = "default",
    overrides: options.Overrides = None,
) -> options.Table:
    """The timing terms of each of your plans, beside those of the best plan and any measured time."""
    from pipeline.bmm.tables import results
    from pipeline.readers.cases.read import has_plan, read_cases
    from pipeline.readers.timings.kernel_names import error_pct
    from pipeline.report.text.stated_plans import with_not_followed

    table = read_cases(plans)
    planned = has_plan(table)
    if not planned.any():
        raise InputError(f"{plans}: no plan columns, such as branch or base_m; `npupipe recommend` takes plain cases")
    if not planned.all():
        message = "%s: left out case %s, which states no plan, and all such rows, %d in all."
        logging.getLogger("npupipe").warning(message, plans, table["case_id"][int(planned.argmin())], (~planned).sum())
        table = table.filter(planned)
    result = results.for_each_device(
        table, device, lambda sku: options.machine_from(sku, params, overrides), results.evaluate
    )
    if "measured_us" in result.column_names:
        result = result.append_column("error_pct", error_pct(table, result))
    return with_not_followed(table, result).drop_columns("case_row")
