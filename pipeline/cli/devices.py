from typing import Annotated, Literal

import typer

from pipeline.api.options import machine_from
from pipeline.cli import options

DeviceFormat = Literal["table", "csv", "json", "markdown", "mlir"]


def devices(
    sku: Annotated[str | None, typer.Argument(help="A SKU or a device file. Default: every SKU.")] = None,
    params: Annotated[
        str | None, typer.Option(metavar="SET", help="Show the SKU's timing parameters under this set instead.")
    ] = None,
    format: Annotated[DeviceFormat, typer.Option(case_sensitive=False, help="How to print.")] = "table",
    output: options.Output = None,
) -> None:
    """The chips' figures. Sizes are bytes, except in MLIR, where they are bits.

    \b
    npupipe devices
    npupipe devices Ascend910B2 --format mlir
    npupipe devices Ascend950PR_9589 --params default
    """
    from pipeline.errors import InputError
    from pipeline.hardware.devices import bundled_devices, load_device
    from pipeline.report.output import emit
    from pipeline.report.text import devices as views

    chosen = [load_device(sku)] if sku else list(bundled_devices().values())
    if format == "mlir":
        if params or output:
            raise InputError("--format mlir prints the compiler's fields, and takes neither --params nor -o")
        print("\n".join(views.mlir_attributes(device) for device in chosen))
    elif params:
        emit(views.parameter_table(machine_from(sku, params, None)), format, output)
    elif sku and output is None and format in ("table", "markdown"):
        emit(views.figure_table(chosen[0]), format)
    else:
        emit(views.device_table(chosen), format, output, views.SHORT_VIEW)
