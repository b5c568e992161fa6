"""A plan as the source of a PTO kernel."""

import hashlib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np

from pipeline.bmm.plans import BRANCHES
from pipeline.deploy.kernel.layout import NAMES, lay_out
from pipeline.deploy.kernel.loops import Loops
from pipeline.deploy.kernel.refusals import TARGETS, refuse_if, require_checked, require_plain_bmm
from pipeline.deploy.kernel.statements import BUFFERS, Statements
from pipeline.hardware.dtypes import DTYPES
from pipeline.hardware.machine import Machine
from pipeline.records import Records
from pipeline.sim.lower.lowering import lower
from pipeline.sim.lower.program_size import program_sizes
from pipeline.sim.places import L0, L0C, A, B

MAX_INSTRUCTIONS = 2_000_000
_EVENT_IDS = 8  # Between two pipes.
_PTO_TYPES = {"fp16": "f16", "bf16": "bf16", "fp32": "f32", "int8": "i8", "int32": "i32"}
_UNNAMED = "<name>"


class Kernel(NamedTuple):
    name: str  # A digest of the source, so equal kernels have equal names.
    source: str  # A Python module for PTODSL.


def emit_kernel(cases: Records, plans: Records, machine: Machine) -> Kernel:
    """The kernel of one feasible plan. Raises NoKernel where it would not follow the plan, or is unchecked."""
    case, plan = cases[0], plans[0]
    require_checked(case, plan, machine)
    require_plain_bmm(cases)
    size = int(program_sizes(cases, plans, in_bulk=False)[0, 0])
    refuse_if(size > MAX_INSTRUCTIONS, f"about {size:,} instructions; the limit is {MAX_INSTRUCTIONS:,}")
    program = lower(cases, plans, machine, in_bulk=False)
    slots = program.slots.tolist()
    refuse_if(
        slots[A] + slots[B] > _EVENT_IDS,
        f"A and B have {slots[A] + slots[B]} slots in L1, and two pipes share {_EVENT_IDS} event ids",
    )
    loops, target = Loops(program), TARGETS[machine.chips[0].arch]
    layout = lay_out(program, loops, machine)
    body = list(Statements(program, loops, layout, target).lines())
    table = np.transpose(loops.table) if loops.table else np.zeros((1, 1), int)
    pipes = {A: ("MTE2", "MTE1", 0), B: ("MTE2", "MTE1", slots[A]), L0: ("MTE1", "M", 0), L0C: ("M", "FIX", 0)}
    dtype = DTYPES[case.dtype_a]
    source = _template().render(
        title=f"{BRANCHES[plan.branch]} for {case.batch} x {case.m} x {case.n} x {case.k} (batch, M, N, K) in {dtype}.",
        stored_a="[batch, K, M]" if case.trans_a else "[batch, M, K]",
        stored_b="[batch, N, K]" if case.trans_b else "[batch, K, N]",
        name=_UNNAMED,
        target=target,
        left_order="RowMajor" if target == "a3" else "ColMajor",
        input=_PTO_TYPES[dtype],
        sum="i32" if dtype == "int8" else "f32",
        output=_PTO_TYPES[DTYPES[case.dtype_c]],
        unit_flag=bool(plan.fixpipe_unitflag),
        operands={
            name: (
                bool(transposed), int(l1.operand.pitch), l1.rows, l1.columns,
                l1.columns * (l1.tiles if plan.merge_b0 > 1 else 1),
            )
            for name, l1, transposed in zip(NAMES, layout.l1, (case.trans_a, case.trans_b), strict=True)
        },
        buffers={name: (*pipes[buffer], slots[buffer]) for buffer, (name, _) in BUFFERS.items()},
        entry="int32" if abs(table).max() < 2**31 else "int64",
        table=table.tolist(),
        width=len(loops.table),
        case=case,
        loops=loops,
        layout=layout,
        body=body,
    )  # fmt: skip
    name = f"bmm_{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    return Kernel(name, source.replace(_UNNAMED, name))


def template_text() -> str:
    return (files(__package__) / "kernel.py.jinja").read_text(encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    return jinja2.Template(
        template_text(), trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
