"""Holds recommendations against the profile that their cases came from, since a measurement outranks the model."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# For each recorded pipe: its name, and the modelled bottlenecks that agree with its being the busiest.
PIPES = {
    "mte2_us": ("loads (MTE2)", ("MTE2_GM", "MTE2_L2")),
    "mac_us": ("MMAD", ("MMAD",)),
    "mte1_us": ("L1-to-L0 loads", ("MTE1",)),
    "fixp_us": ("output writes", ("FIXPIPE",)),
    "scalar_us": ("scalar", ("SCALAR",)),
    "vector_us": ("vector", ("REDUCE",)),
}
SAVING_COLUMNS = ("stock_error_pct", "saving_us", "saving_low_us", "saving_high_us", "excess_us")
_SLOW_RATIO, _SLOW_US = 1.5, 3.0  # Beyond both, the model's error does not explain a kernel's time.
_NAMED = 5
_TRUSTED_ERROR = 0.25  # Beyond it, the model's account of a kernel is not given.


def with_savings(result: pa.Table) -> pa.Table:
    """Adds SAVING_COLUMNS, and puts the kernels that have the most to gain first."""
    result = held_against_profile(result)
    name_slow_kernels(result)
    # Runners-up stay with their case.
    first_rows = np.searchsorted(result["case_row"].to_numpy(), result["case_row"].to_numpy())
    keys = [-np.nan_to_num(_numbers(result, name))[first_rows] for name in ("saving_high_us", "excess_us", "saving_us")]
    return result.take(np.lexsort(keys))


def held_against_profile(result: pa.Table) -> pa.Table:
    """The same columns in the rows' own order, and advice that the measurements bear out.

    A saving is claimed only if the low end of the speed-up is a gain, and the modelled gain exceeds the model's error
    on this very kernel. A plan that is modelled slower than the measurement fails the second test.
    """
    measured, stock, own, calls = (
        _numbers(result, name) for name in ("measured_us", "vendor_t_total", "t_total", "calls")
    )
    error = stock / measured - 1

    def saved(speedup: str, floor: str) -> np.ndarray:
        room = measured - np.maximum(measured / _numbers(result, speedup), _numbers(result, floor))
        return np.asarray(calls * np.maximum(room, 0) * (own < measured))

    is_claimed = (_numbers(result, "speedup_low") > 1) & (stock - own > np.abs(stock - measured))
    saving = saved("speedup_vs_vendor", "t_total") * is_claimed
    is_slow = (measured > _SLOW_RATIO * stock) & (measured > stock + _SLOW_US)
    figures = (
        100 * error,
        saving,
        np.minimum(saved("speedup_low", "t_total"), saving),
        np.maximum(saved("speedup_high", "t_roofline"), saving),
        calls * (measured - stock) * is_slow,
    )
    for name, values in zip(SAVING_COLUMNS, figures, strict=True):
        result = result.append_column(name, pa.array(values + 0.0, from_pandas=True))
    # The measurement may be right where the stock model is not, and the plan's modelled time right too.
    low = _numbers(result, "speedup_low")
    low = np.where(result["is_vendor"].to_numpy() | ~(measured / own < low), low, measured / own)
    result = result.set_column(result.column_names.index("speedup_low"), "speedup_low", pa.array(low, from_pandas=True))
    names = ("advice", "bottleneck", "is_vendor", "t_total", "measured_us", "calls", *SAVING_COLUMNS, *PIPES)
    rows = result.select([name for name in names if name in result.column_names]).to_pylist()
    return result.set_column(result.column_names.index("advice"), "advice", pa.array(map(_advice, rows), pa.string()))


def _numbers(result: pa.Table, name: str) -> np.ndarray:
    return np.asarray(result[name].cast(pa.float64()).to_numpy())


def _advice(row: dict[str, Any]) -> str | None:
    """The model's advice is its bottleneck, then its saving if it has one, and last a change to the case."""
    modelled, measured = row["advice"], row["measured_us"]
    if modelled is None or measured is None:
        return modelled
    shares = {pipe: min(row[pipe] / measured, 1) for pipe in PIPES if row.get(pipe)}
    pipes = sorted(shares, key=shares.__getitem__, reverse=True)
    error, parts = row["stock_error_pct"] / 100, []
    agrees = abs(error) <= _TRUSTED_ERROR and (not pipes or row["bottleneck"] in PIPES[pipes[0]][1])
    if row["excess_us"]:
        parts.append(f"Takes {1 / (1 + error):.1f} times its modelled time: look for the cause")
    if pipes:
        listed = (f"{PIPES[pipe][0]} {shares[pipe]:.0%}" for pipe in pipes if pipe in (*pipes[:2], "mac_us"))
        parts.append(f"Measured: {', '.join(listed)} of the time")
    elif agrees:
        parts.append(modelled.partition(";")[0])
    if row["saving_us"]:
        parts.append(f"this plan saves {row['saving_us'] / row['calls']:.3g} µs a call")
    elif row["is_vendor"]:
        parts.append("keep the stock plan")
    elif row["t_total"] >= measured:
        parts.append("no saving: the kernel already runs faster than this plan is modelled to")
    else:
        parts.append("no saving is claimed: the gain is within the model's error")
    return "; ".join(parts + [modelled.rpartition("; ")[2]] * agrees)


def name_slow_kernels(result: pa.Table) -> None:
    """No retiling in the model gains as much as finding out why these are slow."""
    slow = result.filter((pc.field("excess_us") > 0) & (pc.field("rank") == 1)).sort_by([("excess_us", "descending")])
    if len(slow):
        named = (
            f"{row['case_id']} ({row['measured_us'] / row['vendor_t_total']:.1f} times, {row['excess_us']:,.0f} µs)"
            for row in slow.slice(0, _NAMED).to_pylist()
        )
        logging.getLogger("npupipe").warning(
            "Far slower than modelled, with the excess over all calls: %s%s. Try `npupipe diagnose` on the file.",
            *(", ".join(named), f" and {len(slow) - _NAMED} more" * (len(slow) > _NAMED)),
        )
