"""Rules as they are stored, and the plans that they give."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import MAX_DIMENSION
from pipeline.bmm.stock.limits import needs_of
from pipeline.bmm.tables.results import Choices, describe, prepare
from pipeline.bmm.timing.total import time_plans
from pipeline.deploy.dispatch.shapes import SIZES, Kind, Shapes, limits_of, shapes_of
from pipeline.deploy.dispatch.templates import FIELDS, LADDERS, summary
from pipeline.errors import InputError
from pipeline.hardware.dtypes import DTYPES
from pipeline.hardware.machine import Machine
from pipeline.records import Records

MAX_FILE_BYTES = 16 << 20
NO_RULE = 0
FIGURES = ("share_pct", "speedup", "speedup_low", "speedup_high", "worst_loss_pct", "speedup_seen")

_Size = Annotated[int, msgspec.Meta(ge=0, le=MAX_DIMENSION)]


class Region(msgspec.Struct, forbid_unknown_fields=True):
    """Each size from its first value to its second, both included."""

    kind: Kind
    batch: tuple[_Size, _Size]
    m: tuple[_Size, _Size]
    n: tuple[_Size, _Size]
    k: tuple[_Size, _Size]

    def __post_init__(self) -> None:
        """A slip in an edited file would otherwise cover no case, and say nothing."""
        for dtype in (self.kind.dtype_a, self.kind.dtype_b, self.kind.dtype_c):
            if dtype not in DTYPES:
                raise ValueError(f"the type {dtype!r} is not one of {', '.join(DTYPES)}")
        for size in SIZES:
            low, high = getattr(self, size)
            if low > high:
                raise ValueError(f"{size} runs backwards, from {low} to {high}")

    @property
    def bounds(self) -> np.ndarray:
        return np.array([getattr(self, size) for size in SIZES]).T


class Rule(msgspec.Struct, forbid_unknown_fields=True):
    regions: Annotated[list[Region], msgspec.Meta(min_length=1)]  # One for each kind that it was learnt on.
    template: dict[str, int] | None  # None keeps the stock plan.
    held_out: dict[str, float | None] = {}  # The printed figures, for the reader.

    def __post_init__(self) -> None:
        if self.template is not None and self.template.keys() != set(FIELDS):
            raise ValueError(f"a template has the fields {', '.join(FIELDS)}")
        for name, value in (self.template or {}).items():
            if value not in LADDERS[name]:
                raise ValueError(f"{name} is {value}, and must be one of {sorted(LADDERS[name])}")

    def ranges(self) -> dict[str, tuple[int, int]]:
        """Over all its kinds."""
        bounds = np.array([region.bounds for region in self.regions])
        return {size: (int(bounds[:, 0, at].min()), int(bounds[:, 1, at].max())) for at, size in enumerate(SIZES)}


class Rules(msgspec.Struct, forbid_unknown_fields=True):
    npupipe_rules: Literal[1]  # The format. A template's meaning is a part of it.
    device: str
    parameter_set: str
    limits: dict[str, int]
    rules: Annotated[list[Rule], msgspec.Meta(min_length=1)]


def read_rules(path: Path) -> Rules:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MB for rules")
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=Rules)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not the JSON that `dispatch -o FILE.json` writes: {error}") from None


def rule_numbers(rules: list[Rule], shapes: Shapes) -> np.ndarray:
    """For each case, the first rule that covers it, counted from 1, or NO_RULE."""
    numbers = np.full(len(shapes.kind), NO_RULE)
    rows_of = {kind: np.flatnonzero(shapes.readable & (shapes.kind == at)) for at, kind in enumerate(shapes.kinds)}
    for number, rule in reversed(list(enumerate(rules, 1))):
        for region in rule.regions:
            if (rows := rows_of.get(region.kind)) is not None:
                sizes, (low, high) = shapes.sizes[rows], region.bounds
                numbers[rows[((low <= sizes) & (sizes <= high)).all(axis=1)]] = number
    return numbers


def ruled_plans(rules: Rules, shapes: Shapes, stock: Records, machine: Machine) -> tuple[Records, np.ndarray]:
    """A plan for each case, and the number of its rule."""
    deployable = bool(rules.limits.get("deployable"))
    if rules.device != (sku := machine.device.sku):
        raise InputError(f"the rules are for {rules.device}, and this is {sku}; run dispatch for this chip")
    if rules.limits != limits_of(machine, deployable):
        raise InputError(
            f"the rules are for a {sku} with other cores, buffers or types; "
            f"give the --params ({rules.parameter_set}) and --set that dispatch had, or run dispatch again"
        )
    numbers = rule_numbers(rules.rules, shapes)
    given = [None, *(rule.template for rule in rules.rules)]
    templates = np.array([[(template or {}).get(name, 0) for name in FIELDS] for template in given])
    rows = np.flatnonzero(templates[numbers].any(axis=1))
    own, fits = shapes.plans(rows, templates[numbers[rows]], rules.limits)
    # The last word is the check's, as for every plan.
    fits &= time_plans(shapes.cases[rows], own, machine).violations == 0
    if deployable:
        fits &= needs_of(shapes.cases[rows], own, machine) == 0
    plans = stock.copy()
    plans[rows[fits]] = own[fits]
    return plans, numbers


def region_table(rules: Rules) -> pa.Table:
    """A row for each region of each rule."""
    rows = []
    for number, rule in enumerate(rules.rules, 1):
        for region in rule.regions:
            row: dict[str, object] = {"rule": number, "device": rules.device, "kind": str(region.kind)}
            row |= msgspec.structs.asdict(region.kind)
            for size in SIZES:
                row[f"{size}_from"], row[f"{size}_to"] = getattr(region, size)
            row |= {"plan": summary(rule.template)} | {name: rule.held_out.get(name) for name in FIGURES}
            rows.append(row | {name: (rule.template or {}).get(name) for name in FIELDS})
    return pa.Table.from_pylist(rows)


def recommend_by(rules: Rules, table: pa.Table, machine: Machine, through_api: bool) -> pa.Table:
    cases, stock = prepare(table, machine, through_api)
    plans, numbers = ruled_plans(rules, shapes_of(table), stock.plans, machine)
    result = describe(table, cases, stock, Choices(np.arange(len(plans)), plans, np.ones_like(numbers)), machine)
    return result.append_column("dispatch_rule", pa.array(numbers, mask=numbers == NO_RULE))
