"""Turns users' plan columns into whole plans. What a plan leaves out is chosen as the search would choose it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.buffers import even_cut, fit_buffers
from pipeline.bmm.cases import MAX_DIMENSION, Case
from pipeline.bmm.constraints import MAX_STAGES, is_well_formed
from pipeline.bmm.nest import can_fold, last_round, nest_of
from pipeline.bmm.plans import (
    ASW,
    ASW_REDUCED,
    BRANCHES,
    ITER_BATCH,
    MERGE_BATCH,
    PER_ITEM,
    PLAN,
    SPECIAL,
    STREAM_K,
    TO_MATMUL,
    Plan,
)
from pipeline.bmm.search.completion import EVERY_BIT, as_searched
from pipeline.bmm.search.seeds import DEFAULT_SWIZZLE, longest_side, widest_tile
from pipeline.bmm.search.special import as_vector_plan, vector_plan
from pipeline.bmm.search.variations import CUT_TAIL, CUT_TAIL_FINER, vary
from pipeline.bmm.tables import plan_columns
from pipeline.errors import InputError
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_up
from pipeline.hardware.machine import Chip, Machine
from pipeline.jit import MANY_PLANS, compiled_if, is_many, jitable
from pipeline.records import Records, record_dtype, zeros

ABSENT = -1
_SIZES = (
    "used_core_num", "b_l1", "b_l0", "merge_b0", "single_core_m", "single_core_n", "single_core_k", "k_l1", "base_m",
    "base_n", "base_k", "l1_stages", "l1_stages_a", "l1_stages_b", "l0_stages", "l0c_stages", "tail_m_main",
    "tail_n_main", "tail_k_cnt",
)  # fmt: skip
_SPELLINGS = {"方案b": "b", "ab": "a+b", "both": "a+b", "-": ""}


class Hints:
    """Columns that imply plan fields. A count is 0 where it is not given, and anything else is ABSENT."""

    split_b: int
    b_core: int
    m_cnt: int
    n_cnt: int
    grid_k: int
    tail_m_cnt: int
    tail_n_cnt: int
    swizzle_w: int
    fold_batch: int
    fixpipe_unitflag: int
    l1_form: int
    resident: int
    tail_strategy: int


def plan_records(table: pa.Table, cases: Records, machine: Machine) -> Records:
    """An absent column, an empty cell and a size of 0 all mean "not given"."""
    return as_searched(cases, *stated_plans(table, cases, machine), machine)


def stated_plans(table: pa.Table, cases: Records, machine: Machine) -> tuple[Records, Records]:
    """Each row's plan, with plain values for what it leaves out; and EVERY_BIT in the fields that the row decides."""
    plans, hints = zeros(table.num_rows, PLAN), zeros(table.num_rows, record_dtype(Hints))
    for name in _SIZES:
        plans[name] = _numbers(table, name, 0)
    for name in ("split_b", "b_core", "m_cnt", "n_cnt", "grid_k", "tail_m_cnt", "tail_n_cnt"):
        hints[name] = _numbers(table, name, 0)
    for name in ("swizzle_w", "fold_batch", "fixpipe_unitflag"):
        hints[name] = _numbers(table, name, ABSENT)
    hints["l1_form"] = _codes(table, "l1_form", plan_columns.L1_FORMS)
    hints["resident"] = _codes(table, "resident", plan_columns.RESIDENT)
    hints["tail_strategy"] = _codes(table, "tail_strategy", plan_columns.TAIL_STRATEGIES)
    plans["branch"] = _codes(table, "branch", BRANCHES)
    policy = _codes(table, "l2_policy_in", plan_columns.L2_POLICIES_IN)
    plans["bypass_a"], plans["bypass_b"] = policy.clip(0) & 1, policy > 1
    apart = _codes(table, "loads_apart", plan_columns.LOADS_APART).clip(0)
    plans["apart_a"], plans["apart_b"] = apart & 1, apart >> 1
    plans["direct_out"] = _codes(table, "l2_policy_out", plan_columns.L2_POLICIES_OUT) == 1
    _forget_default_counts(cases, plans, hints, machine.device.cube_core_count)
    stated = _stated_fields(plans, hints, policy != ABSENT)
    well_formed = np.ones(len(plans), bool)
    compiled_if(is_many(len(plans), MANY_PLANS), _complete_all)(machine.chips, cases, plans, hints, well_formed)
    stated[~well_formed] = np.full(1, EVERY_BIT).astype(PLAN)
    return plans, stated


def _forget_default_counts(cases: Records, plans: Records, hints: Records, cores: int) -> None:
    """The theory model leaves m_cnt and n_cnt at 1 where it deals out tiles. Taken at their word, they idle cores."""
    tiled = np.isin(plans.branch, (TO_MATMUL, STREAM_K, ASW, ASW_REDUCED)) & (hints.resident == ABSENT)
    items = np.where(plans.branch == TO_MATMUL, 1, cases.batch) * hints.grid_k.clip(1)
    idles = items < np.where(plans.used_core_num > 0, plans.used_core_num, cores)
    rows = tiled & idles & (hints.m_cnt == 1) & (hints.n_cnt == 1)
    hints.m_cnt[rows] = hints.n_cnt[rows] = 0
    whole = rows & (plans.single_core_m >= cases.m) & (plans.single_core_n >= cases.n)
    plans.single_core_m[whole] = plans.single_core_n[whole] = 0


def _stated_fields(plans: Records, hints: Records, states_l2_policy: np.ndarray) -> Records:
    whole_batches = (plans.branch == ITER_BATCH) | (plans.branch == MERGE_BATCH) | (hints.l1_form > 0)
    strategy = hints.tail_strategy != ABSENT
    cut = strategy | (plans.tail_m_main + plans.tail_n_main + hints.tail_m_cnt + hints.tail_n_cnt > 0)
    implied: dict[tuple[str, ...], np.ndarray] = {
        ("branch",): plans.branch != ABSENT,
        ("used_core_num",): whole_batches & (hints.split_b + hints.b_core > 0),
        ("single_core_m",): hints.m_cnt > 0,
        ("single_core_n",): hints.n_cnt > 0,
        ("single_core_k",): hints.grid_k > 0,
        ("b_l1", "b_l0"): plans.merge_b0 > 1,
        ("hold_a", "hold_b"): (hints.resident != ABSENT) | (hints.l1_form > 0),
        ("l1_stages",): hints.l1_form == 1,
        ("l1_stages_a", "l1_stages_b"): plans.l1_stages > 0,
        ("tail_m_main", "tail_n_main", "spread_tail"): cut,
        ("tail_k_cnt",): strategy,
        ("bypass_a", "bypass_b"): states_l2_policy,
        **{(name,): plans[name] > 0 for name in ("apart_a", "apart_b", "direct_out")},
        **{(name,): hints[name] != ABSENT for name in ("swizzle_w", "fold_batch", "fixpipe_unitflag")},
    }
    stated = zeros(len(plans), PLAN)
    for names, rows in (*implied.items(), *(((name,), plans[name] > 0) for name in _SIZES)):
        for name in names:
            stated[name][rows] = EVERY_BIT
    return stated


def _numbers(table: pa.Table, name: str, absent: int) -> np.ndarray | int:
    if f"plan_{name}" not in table.column_names:
        return absent
    column = table[f"plan_{name}"].cast(pa.int64())
    most = MAX_DIMENSION**2 if name == "single_core_m" else MAX_DIMENSION  # A folded M is batch x M.
    row = pc.index(pc.or_(pc.less(column, 0), pc.greater(column, most)), True).as_py()
    if row >= 0:
        raise InputError(f"case {table['case_id'][row]}, {name}: {column[row]} is not from 0 to {most}")
    return column.fill_null(absent).to_numpy()


def _codes(table: pa.Table, name: str, known: tuple[str, ...]) -> np.ndarray:
    if f"plan_{name}" not in table.column_names:
        return np.full(table.num_rows, ABSENT)
    column = table[f"plan_{name}"].cast(pa.string()).fill_null("")
    codes = {word.lower(): code for code, word in enumerate(known)} | {"": ABSENT}
    texts, found = column.unique(), []
    for text in texts.to_pylist():
        word = (plan_columns.branch_name(text) if name == "branch" and text else text).strip().lower()
        code = codes.get(_SPELLINGS.get(word, word))
        if code is None:
            case_id = table["case_id"][pc.index(column, text).as_py()]
            raise InputError(f"case {case_id}, {name}: {text!r} is not one of {', '.join(filter(None, known))}")
        found.append(code)
    return np.array(found, np.int64)[pc.index_in(column, texts).to_numpy()]


def _complete_all(chips: Records, cases: Records, plans: Records, all_hints: Records, well_formed: np.ndarray) -> None:
    chip = chips[0]
    for row in range(len(plans)):
        case, plan, hints = cases[row], plans[row], all_hints[row]
        if plan.branch == ABSENT:
            plan.branch = _implied_branch(case, plan, hints)
        whole_batches = plan.branch == ITER_BATCH or plan.branch == MERGE_BATCH
        if whole_batches and plan.used_core_num == 0:
            plan.used_core_num = (
                hints.split_b if hints.split_b or not hints.b_core else ceil_div(case.batch, hints.b_core)
            )
        if plan.branch == SPECIAL and case.k <= 1 and plan.single_core_m == 0:
            cores, group = plan.used_core_num, plan.b_l1
            vector_plan(chip, case, plan, 1, min(plan.l1_stages, MAX_STAGES) if plan.l1_stages else 2)
            plan.used_core_num = cores if cores else plan.used_core_num
            plan.b_l1 = plan.b_l0 = group if group else plan.b_l1
            continue
        choose_cores = plan.used_core_num == 0
        if choose_cores:
            cube_cores = max(chip.cube_cores - (plan.branch == ASW_REDUCED), 1)
            plan.used_core_num = chip.vector_cores if plan.branch == SPECIAL else cube_cores
        _complete_items(chip, case, plan, hints)
        _complete_last_round(case, plan, hints)
        if plan.branch == SPECIAL:
            as_vector_plan(plan, plan.b_l1, plan.l1_stages if plan.l1_stages else 2)
        else:
            nest = fit_buffers(chip, case, plan)
            wants_cut = hints.tail_strategy == plan_columns.A1A or hints.tail_strategy == plan_columns.A1B
            if wants_cut and not whole_batches and hints.tail_m_cnt + hints.tail_n_cnt + plan.tail_m_main == 0:
                vary(chip, case, plan, nest, CUT_TAIL if hints.tail_strategy == plan_columns.A1A else CUT_TAIL_FINER)
        well_formed[row] = is_well_formed(plan)
        if choose_cores and well_formed[row]:
            nest = nest_of(case, plan)
            if nest.full_rounds == 0 and plan.tail_k_cnt == 1 and not plan.spread_tail:
                plan.used_core_num = min(plan.used_core_num, last_round(case, plan, nest).pieces)


@jitable
def _implied_branch(case: Case, plan: Plan, hints: Hints) -> int:
    if case.k == 0:
        return SPECIAL
    if plan.merge_b0 > 1:
        return MERGE_BATCH
    if hints.grid_k > 1 or plan.tail_k_cnt > 1 or 0 < plan.single_core_k < case.k:
        return STREAM_K
    return ITER_BATCH if hints.l1_form > 0 or plan.b_l1 > 1 else ASW


@jitable
def _complete_items(chip: Chip, case: Case, plan: Plan, hints: Hints) -> None:
    folds = plan.branch == TO_MATMUL or (plan.branch == STREAM_K and can_fold(case))
    plan.fold_batch = folds if hints.fold_batch == ABSENT else hints.fold_batch > 0
    m = case.batch * case.m if plan.fold_batch else case.m
    whole_batches = plan.branch == ITER_BATCH or plan.branch == MERGE_BATCH
    if plan.single_core_m == 0 and (whole_batches or hints.m_cnt):
        plan.single_core_m = m if whole_batches else round_up(ceil_div(m, hints.m_cnt), max(plan.base_m, FRACTAL))
    if plan.single_core_n == 0 and (whole_batches or hints.n_cnt):
        columns = round_up(ceil_div(case.n, max(hints.n_cnt, 1)), max(plan.base_n, FRACTAL))
        plan.single_core_n = case.n if whole_batches else columns
    if plan.base_m == 0:
        tallest = longest_side(chip, case, True) if plan.single_core_m and plan.branch != ITER_BATCH else 256
        plan.base_m = even_cut(plan.single_core_m if plan.single_core_m else m, tallest, FRACTAL)
    if plan.base_n == 0:
        widest = max(widest_tile(chip, case, plan.base_m, 1), FRACTAL)
        plan.base_n = even_cut(plan.single_core_n if plan.single_core_n else case.n, widest, FRACTAL)
    plan.single_core_m = plan.single_core_m if plan.single_core_m else plan.base_m
    plan.single_core_n = plan.single_core_n if plan.single_core_n else plan.base_n

    if plan.single_core_k == 0:
        slices = hints.grid_k
        if slices == 0 and plan.branch == STREAM_K and plan.tail_k_cnt <= 1:
            tiles = ceil_div(m, plan.single_core_m) * ceil_div(case.n, plan.single_core_n)
            slices = max(plan.used_core_num // (tiles * (1 if plan.fold_batch else case.batch)), 2)
        plan.single_core_k = round_up(ceil_div(max(case.k, 1), max(slices, 1)), case.k_unit)

    if plan.branch == MERGE_BATCH:
        plan.merge_b0 = plan.merge_b0 if plan.merge_b0 else max(plan.b_l1, 2)
        plan.b_l1 = plan.b_l0 = plan.merge_b0
    plan.merge_b0, plan.b_l1 = max(plan.merge_b0, 1), max(plan.b_l1, 1)
    if hints.resident != ABSENT:
        plan.hold_a, plan.hold_b = divmod(hints.resident, 3)
    elif plan.branch == ITER_BATCH:
        form = hints.l1_form if hints.l1_form > 0 else 4 if 0 < plan.k_l1 < case.k else 2  # a to d are 1 to 4.
        plan.hold_a = PER_ITEM * (form <= 2 or (form == 3 and case.m <= case.n))
        plan.hold_b = PER_ITEM * (form <= 2 or (form == 3 and case.m > case.n))
        plan.l1_stages = 1 if form == 1 and plan.l1_stages == 0 else plan.l1_stages
    if plan.b_l0 == 0:
        plan.b_l0 = 1 if plan.hold_a and plan.hold_b else plan.b_l1
    plan.swizzle_w = hints.swizzle_w if hints.swizzle_w != ABSENT else 0 if whole_batches else DEFAULT_SWIZZLE
    plan.fixpipe_unitflag = not whole_batches if hints.fixpipe_unitflag == ABSENT else hints.fixpipe_unitflag > 0


@jitable
def _complete_last_round(case: Case, plan: Plan, hints: Hints) -> None:
    nest, strategy = nest_of(case, plan), hints.tail_strategy
    whole_batches = plan.branch == ITER_BATCH or plan.branch == MERGE_BATCH
    plan.spread_tail = whole_batches and strategy == plan_columns.A1B
    plan.tail_k_cnt = 1 if nest.grid_k > 1 else max(plan.tail_k_cnt, 1)  # Some files repeat grid_k there.
    piece_m = _piece(nest.region_m, plan.tail_m_main, hints.tail_m_cnt)
    piece_n = _piece(nest.region_n, plan.tail_n_main, hints.tail_n_cnt)
    uncut = piece_m >= nest.region_m and piece_n >= nest.region_n
    if uncut or plan.spread_tail or strategy == plan_columns.A0 or strategy == plan_columns.RETILED:
        piece_m = piece_n = 0
    elif nest.full_rounds == 0 and not whole_batches:  # Cutting every tile is choosing a smaller one.
        plan.single_core_m = plan.base_m = min(plan.base_m, padded(piece_m))
        plan.single_core_n = plan.base_n = min(plan.base_n, padded(piece_n))
        piece_m = piece_n = 0
    plan.tail_m_main, plan.tail_n_main = piece_m, piece_n


@jitable
def _piece(tile: int, length: int, count: int) -> int:
    """The count decides where the two disagree, since some files hold a number of blocks as the length."""
    if length > 0 and (count == 0 or ceil_div(tile, length) == count):
        return length
    return ceil_div(tile, max(count, 1))
