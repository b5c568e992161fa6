"""What the user says about simulator output that the files do not."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.hardware.devices import Device


@dataclass(frozen=True)
class ReadOptions:
    device: Device | None = None
    cores: frozenset[int] | None = None  # None selects all.
    clock_mhz: float | None = None  # Overrides the device's clock and msprof's instruction table.
    elf: Path | None = None
    elf_base: int | None = None  # Address in the ELF = program counter - base.

    @property
    def stated_clock_mhz(self) -> float | None:
        return self.clock_mhz or (self.device.clock_mhz if self.device else None)

    def selects(self, core: int | None) -> bool:
        return self.cores is None or core is None or core in self.cores
