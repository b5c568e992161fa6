"""What an export target is given, and what it gives back."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from pipeline.hardware.machine import Machine
from pipeline.records import Records


class Request(NamedTuple):
    """Feasible plans for one chip. Each array has one entry for each plan."""

    cases: Records
    plans: Records
    is_stock: np.ndarray
    calls_mul: np.ndarray  # The API gives the case to the Mul operator, so no tiling of matmul is ever used.
    machine: Machine
    through_api: bool  # The operator is called through its API, which sends one matrix to plain matmul.


class Conversion(NamedTuple):
    plans: Records  # What the target will really run.
    not_expressed: pa.Array  # What each plan had to give up, in words.
    refusals: np.ndarray  # Why a plan cannot be exported at all; empty text if it can.
    slots: Sequence[object] | None = None  # If the target holds only one of the plans that share a value here.


class Rendering(NamedTuple):
    files: dict[str, str]  # Texts by their paths under the chip's folder.
    paths: Sequence[str]  # For each plan, the file that holds it,
    entries: Sequence[str]  # and what it is called there.


class Target(Protocol):
    def convert(self, request: Request) -> Conversion:
        """The nearest plans that the target can express. The request's own stay as they are."""

    def render(self, request: Request, rows: pa.Table) -> Rendering:
        """The files for converted plans. `rows` are their result rows."""


def first_refusal(count: int, reasons: Sequence[tuple[np.ndarray | bool, str]]) -> np.ndarray:
    """For each of `count` plans, the text of the first reason that holds."""
    refusals = np.full(count, "", object)
    for holds, text in reversed(reasons):
        refusals[np.broadcast_to(holds, count)] = text
    return refusals


def plain_rows(records: Records) -> Iterator[Any]:
    """Rows of plain Python values, which JSON takes and which are ten times quicker to read than NumPy's."""
    names = records.dtype.names or ()
    return (SimpleNamespace(**dict(zip(names, row, strict=True))) for row in records.tolist())
