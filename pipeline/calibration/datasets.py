"""Chooses what to fit. A data set is one device, one source and one variant: nothing else is ever pooled."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.errors import InputError
from pipeline.hardware.devices import load_device
from pipeline.lake.connection import connect
from pipeline.lake.steps import Steps
from pipeline.lake.sweeps import list_sweeps, resolve_name
from pipeline.lake.tables.measurements import SOURCES

log = logging.getLogger("npupipe")


class Dataset(NamedTuple):
    device: str  # The SKU.
    source: str
    variant: str
    sweeps: tuple[str, ...]  # The results are stored under the last.
    with_unnamed: bool  # Traces that do not name their chip are taken to be of this device.

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.device, self.source, self.variant)))


def find_datasets(
    lake: Path, names: Sequence[str], device: str | None, source: str | None, variant: str | None
) -> list[Dataset]:
    """The data of the named sweeps, or else of the latest sweep that has any for this device, source and variant."""
    sweeps = {row["sweep"]: row for row in list_sweeps(lake)}
    named = list(dict.fromkeys(resolve_name(lake, name) for name in names))
    sku = load_device(device).sku if device else None
    for pooled in [named] if named else [[name] for name in reversed(sweeps)]:
        with connect(lake, pooled, ("measurements", "runs")) as connection:
            pieces = Steps(connection).rows("calibration/datasets").to_pylist()
        pieces = [piece for piece in pieces if _matches(piece, sku, source, variant)]
        if pieces:
            break
    else:
        wanted = "".join(f" for {word}" for word in [", ".join(filter(None, (sku, source, variant)))] if word)
        where = f"sweep {', '.join(named)} of {lake}" if named else lake
        raise InputError(f"{where} has no measurements or runs{wanted}; add some with `npupipe ingest`")
    if not named and len(sweeps) > 1:
        log.info("Fitting %s, the latest sweep with such data; --name picks others, and pools several.", pooled[0])
    for name in pooled:
        if not sweeps[name]["complete"]:
            log.warning("%s is incomplete: the fit covers only what it holds so far.", name)
    keys = {(piece["device"] or sku or "", piece["source"], piece["variant"]) for piece in pieces}
    known = sorted((key for key in keys if key[0]), key=lambda key: (key[0], SOURCES.index(key[1]), key[2]))
    if not known:
        raise InputError(f"the traces in {pooled[0]} do not name their chip; add --device, such as Ascend950PR_9589")
    if len(known) < len(keys):
        log.warning("Traces that do not name their chip are left out; --device says which it is.")
    return [Dataset(*key, tuple(pooled), sku is not None) for key in known]


def _matches(piece: dict[str, Any], sku: str | None, source: str | None, variant: str | None) -> bool:
    return (
        (sku is None or piece["device"] in (sku, None))
        and source in (None, piece["source"])
        and variant in (None, piece["variant"])
    )


def the_one_to_write(datasets: Sequence[Dataset]) -> Dataset:
    """A parameter file describes one chip. Of one chip's sources, the most real one is taken."""
    for field in ("device", "variant"):
        choices = list(dict.fromkeys(getattr(dataset, field) for dataset in datasets))
        if len(choices) > 1:
            listed = "; ".join(map(repr, choices)) if field == "variant" else ", ".join(choices)
            raise InputError(f"-o writes the parameters of one {field}, and the data has {listed}: add --{field}")
    return datasets[0]
