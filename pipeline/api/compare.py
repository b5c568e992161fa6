import logging
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError
from pipeline.given_table import GivenTable

if TYPE_CHECKING:
    from pipeline.analysis.comparison import Comparison


@command
def compare(
    old: Annotated[
        str | GivenTable, Option("A sweep's name, latest or previous; or a folder of results.")
    ] = "previous",
    new: Annotated[str | GivenTable, Option("The sweep or folder to judge.")] = "latest",
    *,
    threshold: Annotated[
        float | None, Option("Ignore a change of a simulated time up to this. Default: 1.", "PCT", min=0)
    ] = None,
    noise: Annotated[float | None, Option("The same for a measured time. Default: 5.", "PCT", min=0)] = None,
    stock: Annotated[bool, Option("Follow the stock operator's plan, not the pick.")] = False,
    allow_missing: Annotated[bool, Option("Pass although NEW leaves out or skips cases of OLD.")] = False,
    device: Annotated[str | None, Option("The chip of two folders whose data does not name it.", "SKU")] = None,
    lake: options.Lake = options.DEFAULT_LAKE,
) -> "Comparison":
    """What changed between two sweeps or folders: the tables `cases` and `changed`, and the `verdict`."""
    from pipeline.analysis.comparison import DEFAULT_NOISE_PCT, DEFAULT_THRESHOLD_PCT, compare_sweeps

    threshold = DEFAULT_THRESHOLD_PCT if threshold is None else threshold
    noise = DEFAULT_NOISE_PCT if noise is None else noise
    if not math.isfinite(threshold + noise):
        raise InputError("--threshold and --noise take a number of percent")
    limits = threshold, noise, stock, allow_missing
    if isinstance(old, str) and isinstance(new, str) and not _are_paths(lake, old, new):
        if device:
            raise InputError("--device applies to two folders; a sweep has its own")
        return compare_sweeps(lake, old, new, *limits)

    from pipeline.jobs.ingest.folders import NEW, OLD, scratch_lake

    first, second = (Path(side) if isinstance(side, str) else side for side in (old, new))
    with scratch_lake(first, second, device) as scratch:
        return replace(compare_sweeps(scratch, OLD, NEW, *limits), old=str(old), new=str(new))


def _are_paths(lake: Path, *names: str) -> bool:
    """Sweeps come first, since an ingest is named after its folder."""
    from pipeline.lake.layout import FORMAT_FILE
    from pipeline.lake.sweeps import RELATIVE_NAMES, expand_name, list_sweeps

    exist = [os.path.exists(name) for name in names]  # noqa: PTH110 - Path.exists raises on a name that is too long
    if not any(exist):
        return False
    known = {*RELATIVE_NAMES, *(row["sweep"] for row in list_sweeps(lake))} if (lake / FORMAT_FILE).exists() else set()
    if all(
        name in known or (not is_there and expand_name(name) in known)
        for name, is_there in zip(names, exist, strict=True)
    ):
        if all(exist):
            logging.getLogger("npupipe").info("Comparing the lake's sweeps; write ./%s for the folder.", names[0])
        return False
    if not all(exist):
        raise InputError(
            f"{names[exist.index(False)]}: no such file or folder. Give two folders or two sweeps; "
            "`npupipe ingest` makes a sweep of a folder"
        )
    return True
