"""Finds the clock of a trace, which no trace file states."""

from collections.abc import Iterator

import numpy as np

from pipeline.hardware.devices import bundled_devices

NPUSIM_MHZ = 1650
_UNSCALED_DIVISOR = 1000  # npusim's --no-ticks-to-ns.
_EARLIEST_LAST_TICK = 500  # A simulated core takes longer than this to start.
_OTHER_MSPROF_CLOCKS = (1060,)  # The 310P, which is not among our devices.


def are_ticks(times: np.ndarray, durations: np.ndarray) -> bool:
    """Old cannsim wrote ticks, under process names that npusim has too. Microseconds are never all whole."""
    return bool(times.max(initial=0) >= _EARLIEST_LAST_TICK and not (times % 1).any() and not (durations % 1).any())


def npusim_scale(times_us: np.ndarray) -> tuple[float, float]:
    """What npusim divided its ticks by, found as the factor that makes them whole again; and its clock."""
    sample = times_us[:: len(times_us) // 1000 + 1]
    for divisor in _divisors():
        if np.allclose(sample * divisor, np.rint(sample * divisor), rtol=1e-12, atol=1e-6):
            return divisor, NPUSIM_MHZ if divisor == _UNSCALED_DIVISOR else divisor
    return NPUSIM_MHZ, NPUSIM_MHZ


def _divisors() -> Iterator[int]:
    yield from (NPUSIM_MHZ, _UNSCALED_DIVISOR)
    yield from known_clocks()  # Seldom reached, and it reads every device.


def known_clocks() -> list[int]:
    return sorted(
        {device.clock_mhz for device in bundled_devices().values() if device.clock_mhz} | {*_OTHER_MSPROF_CLOCKS}
    )
