import math
from typing import TYPE_CHECKING, Annotated

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.analysis.comparison import Comparison


@command
def compare(
    old: Annotated[str, Option("A sweep's name, latest or previous.")] = "previous",
    new: Annotated[str, Option("The sweep to judge.")] = "latest",
    *,
    threshold: Annotated[float, Option("Ignore a change of a simulated time up to this.", "PCT", min=0)] = 0.0,
    noise: Annotated[float | None, Option("The same for a measured time. Default: 5.", "PCT", min=0)] = None,
    stock: Annotated[bool, Option("Follow the stock operator's plan, not the pick.")] = False,
    allow_missing: Annotated[bool, Option("Pass although NEW leaves out or skips cases of OLD.")] = False,
    lake: options.Lake = options.DEFAULT_LAKE,
) -> "Comparison":
    """What changed between two sweeps: the tables `cases` and `changed`, and the `verdict`."""
    from pipeline.analysis.comparison import DEFAULT_NOISE_PCT, compare_sweeps

    noise = DEFAULT_NOISE_PCT if noise is None else noise
    if not math.isfinite(threshold + noise):
        raise InputError("--threshold and --noise take a number of percent")
    return compare_sweeps(lake, old, new, threshold, noise, stock, allow_missing)
