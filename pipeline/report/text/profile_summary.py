"""The closing lines of the advice on a profile."""

from typing import Any

_MOST_REASONS = 6


def summary_lines(summary: dict[str, Any]) -> list[str]:
    whole, parts = summary["matmul_us"], summary["left_out"]
    if not whole:
        return ["Matmul time: unknown, since no matmul has a usable duration."]

    def amount(time_us: float) -> str:
        return f"{time_us / whole:.1%} ({_time(time_us)})"

    calls = summary["advised_calls"] + sum(part["calls"] for part in parts)
    reasons = [f"{part['reason']}, {part['time_us'] / whole:.1%}" for part in parts[:_MOST_REASONS]]
    reasons += [f"and {len(parts) - _MOST_REASONS} more"] * (len(parts) > _MOST_REASONS)
    saving, low, high = (summary[f"saving{end}_us"] for end in ("", "_low", "_high"))
    return [
        f"Matmul time:  {_time(whole)} in {_calls(calls)}",
        f"Advised on:   {amount(summary['advised_us'])}, {_calls(summary['advised_calls'])}",
        f"Left out:     {amount(whole - summary['advised_us'])}: {'; '.join(reasons)}"
        if parts
        else "Left out:     nothing",
        f"Total saving: {amount(saving)}, with a range of {amount(low)} to {amount(high)}",
    ]


def _time(time_us: float) -> str:
    return f"{time_us:,.{int(time_us < 100)}f} µs"


def _calls(count: int) -> str:
    return f"{count:,} call{'s' * (count != 1)}"
