"""Cases and plans for kernels, and what each kernel should do."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from pipeline.bmm.cases import case_records, case_table, set_formats
from pipeline.bmm.plans import SPECIAL, STREAM_K
from pipeline.bmm.sampling import random_cases
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.deploy.kernel.nearest import nearest_plans
from pipeline.hardware.dtypes import INT8, INT32
from pipeline.sim import places
from pipeline.sim.lower.lowering import lower
from pipeline.sim.operands import OPERAND, cube_shape, describe_operand, load_commands, load_size, load_window
from pipeline.sim.program import SUBCORES_PER_CORE
from tests.bmm.random_plans import random_plans

CHIPS = ("Ascend950PR_9589", "Ascend910B3")
DTYPES = ("fp16", "bf16", "fp32", "int8")


def table_of(*rows):
    """Cases, with whatever plan columns the rows have."""
    table = case_table(list(rows))
    for name in dict.fromkeys(name for row in rows for name in row if name not in table.column_names):
        table = table.append_column(name, pa.array([row.get(name) for row in rows]))
    return table


def planned(row, machine):
    cases = case_records(table := table_of(row))
    return cases, plan_records(table, cases, machine)


def plain_cases(count, seed, most_work, max_size=512):
    """Random cases of the kinds that have kernels, of at most `most_work` multiplications."""
    cases = case_records(random_cases(count, seed, DTYPES, max_size, 512))
    cases.has_bias = cases.bias_batched = cases.b_nz = False
    cases.dtype_b, cases.dtype_c = cases.dtype_a, np.where(cases.dtype_a == INT8, INT32, cases.dtype_c)
    set_formats(cases)
    work = cases.batch * np.maximum(cases.m, 16) * np.maximum(cases.n, 16) * cases.k
    return cases[(cases.k > 1) & (work <= most_work) & (work > most_work / 30)]


def varied_plans(machine, count, seed, most_work):
    """Feasible plans with sizes and buffers drawn at random."""
    cases = plain_cases(20 * count, seed, most_work)[: 2 * count]
    plans = nearest_plans(cases, random_plans(cases, machine, 1, seed)[:, 0])
    rows = np.flatnonzero(~np.isin(plans.branch, (SPECIAL, STREAM_K)))[:count]
    return [(cases[row : row + 1], plans[row : row + 1]) for row in rows]


def operands(case):
    """A and B as they are stored, and their product. Sums of such small integers are exact in fp32."""
    random = np.random.default_rng(0)
    a = random.integers(-3, 4, (*case.axes_a, case.m, case.k)).astype(np.float32)
    b = random.integers(-3, 4, (*case.axes_b, case.k, case.n)).astype(np.float32)
    return a.mT if case.trans_a else a, b.mT if case.trans_b else b, a @ b


def simulated_commands(cases, plans, machine):
    """The same list for the simulator's program. PTO stores the batches of a tile one by one."""
    program, operands, commands = lower(cases, plans, machine, in_bulk=False), np.zeros(2, OPERAND), defaultdict(list)
    case, plan = program.cases[0], program.plans[0]
    for role, operand in enumerate(operands):
        describe_operand(operand, role, case, plan)
    for core in range(plan.used_core_num):
        for step in program.instructions[slice(*program.starts[core * SUBCORES_PER_CORE :][:2])]:
            place, box = places.PLACES[step.place], program.boxes[step.box]
            shape = cube_shape(case, plan, box)
            if place.pipe == "MTE2":
                matrices, _, extent, _, k = load_window(operands[place.operand], box, step)
                rows = load_size(operands[place.operand], box, step)[1]
                count = load_commands(machine.chips[0], operands[place.operand], box, rows)
                sizes = [matrices * extent * k // count] * count
            elif place.pipe == "FIXP":
                sizes = [box.rows * box.columns] * box.batches
            else:
                sizes = [step.k * (shape[place.operand] if place.pipe == "MTE1" else shape[0] * shape[1])]
            commands[core, place.pipe] += sizes
    return commands
