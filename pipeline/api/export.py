import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError
from pipeline.given_table import GivenTable

if TYPE_CHECKING:
    import pyarrow as pa

    from pipeline.hardware.machine import Machine

Targets = Literal["tiling", "catlass", "bank", "kernel"]  # Each is a module of deploy/export/.


@command
def export(
    plans: Annotated[Path | GivenTable, Option("Cases with plan columns. A row with none gets the model's plan.")],
    *,
    to: Annotated[Targets, Option("The form to write.")],
    out: Annotated[Path, Option("The folder to write to.", "DIR", flags=("-o", "--out"))],
    stock: Annotated[bool, Option("Export the stock operator's plan for each row instead.")] = False,
    tiling_only: Annotated[bool, Option("For the batched operator's tiling step, not the public API.")] = False,
    device: options.Device = None,
    params: options.Params = "default",
    overrides: options.Overrides = None,
) -> "pa.Table":
    """Writes the target's files. Each row is the plan that they really hold, with its modelled time."""
    from pipeline.bmm.tables.results import for_each_device
    from pipeline.deploy.export.folder import write_files
    from pipeline.deploy.export.run import export_plans
    from pipeline.report.output import write_csv

    files: dict[str, bytes] = {}

    def export_on(rows: "pa.Table", machine: "Machine") -> "pa.Table":
        result, texts = export_plans(rows, machine, to, stock, not tiling_only)
        files.update({path: text.encode() for path, text in texts.items()})
        return result

    table = options.cases_from(plans, None, device)
    result = for_each_device(table, device, lambda sku: options.machine_from(sku, params, overrides), export_on)
    result = result.drop_columns("case_row")
    if not files:
        raise InputError(f"nothing could be exported; case {result['case_id'][0]}: {result['not_exported'][0]}")
    write_csv(result.column_names, result.to_batches(), summary := io.BytesIO())
    files[f"exported_{to}.csv"] = summary.getvalue()
    write_files(out, files)
    return result
