"""Compiles the model after an install, in two halves that run side by side."""

from pipeline.bmm.cases import case_records, case_table
from pipeline.bmm.search.best import best_plans
from pipeline.bmm.stock.limits import needs_of
from pipeline.bmm.stock.routing import stock_choices
from pipeline.bmm.tables.user_plans import stated_plans
from pipeline.bmm.timing.ranges import speedup_ranges
from pipeline.bmm.timing.total import time_plans
from pipeline.compile_cache import compile_in_background, precompiling
from pipeline.hardware.machine import load_machine
from pipeline.jit import COMPILES_PER_LOAD, MANY_CASES, MANY_PLANS

SAMPLE: list[dict[str, object]] = [{"m": 16, "n": 16, "k": 16}] * (MANY_PLANS + 1)  # Enough to run compiled.


def compile_stock_rules() -> None:
    cases, machine = case_records(case_table(SAMPLE)), load_machine(params="datasheet")
    needs_of(cases, stock_choices(cases, machine).plans, machine)


def compile_search() -> None:
    cases, machine = case_records(case_table(SAMPLE)), load_machine(params="datasheet")
    stock = stock_choices(cases[:1], machine).plans.repeat(len(cases))
    best_plans(cases, machine, stock=stock)
    time_plans(cases, stock, machine)
    speedup_ranges(cases, stock, stock, machine)
    stated_plans(case_table(SAMPLE), cases, machine)


def precompile() -> None:
    with precompiling(compile_search, compile_stock_rules):
        pass


def precompile_for(cases: int) -> None:
    """A job that plain Python ends sooner than the compiler would does not wait for it."""
    if cases > MANY_CASES * COMPILES_PER_LOAD:
        precompile()
    elif cases > MANY_CASES:
        compile_in_background(compile_search, compile_stock_rules)
