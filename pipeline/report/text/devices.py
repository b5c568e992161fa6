"""Device figures as tables, and in the form that the compiler writes into its IR."""

import pyarrow as pa

from pipeline.hardware.devices import SPEC_FIELDS, Device
from pipeline.hardware.machine import Machine
from pipeline.hardware.parameters import DECLARED

SHORT_VIEW = (
    "sku", "CUBE_CORE_COUNT", "VECTOR_CORE_COUNT", "UB_SIZE", "L1_SIZE", "L0C_SIZE", "ARCH", "clock_mhz",
    "l2_size_bytes", "gm_bandwidth_bytes_per_s", "assumed",
)  # fmt: skip


def _figures(device: Device) -> dict[str, object]:
    figures = {
        name.upper() if name in SPEC_FIELDS else name: value for name, value in vars(device).items() if name != "like"
    }
    return figures | {"assumed": " ".join(device.assumed), "data_paths": " ".join(device.architecture["data_paths"])}


def device_table(devices: list[Device]) -> pa.Table:
    """One row a device. Sizes are bytes."""
    return pa.Table.from_pylist([_figures(device) for device in devices])


def figure_table(device: Device) -> pa.Table:
    """One row a figure, with where it came from."""
    rows = [
        {
            "figure": name,
            "value": str(value or "") if value != 0 else "0",
            "status": "unknown" if value in (None, "") else "assumed" if name in device.assumed else "datasheet",
        }
        for name, value in _figures(device).items()
        if name != "assumed"
    ]
    return pa.Table.from_pylist(rows)


def parameter_table(machine: Machine) -> pa.Table:
    return pa.Table.from_pylist(
        [
            {"parameter": name, **parameter._asdict(), "meaning": entry["meaning"]}
            for group, entry in DECLARED.items()
            for name, parameter in machine.parameters.items()
            if name.partition(".")[0] == group
        ]
    )


def mlir_attributes(device: Device) -> str:
    """The compiler counts every size and alignment in bits."""
    entries = []
    for name in SPEC_FIELDS:
        value = getattr(device, name)
        text = f'"{value}"' if name == "arch" else f"{value * (8 if name.endswith('_size') else 1)} : i32"
        entries.append(f'#dlti.dl_entry<"{name.upper()}", {text}>')
    return f'#hacc.target<"{device.sku}">\n#hacc.target_device_spec<{", ".join(entries)}>'
