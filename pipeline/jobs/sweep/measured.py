"""Gives a sweep's cases the plans that were timed on their chip, since a measurement outranks the model."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.bmm.cases import CASES
from pipeline.errors import InputError
from pipeline.jobs.sweep.candidates import CaseGroup, shape_texts
from pipeline.lake import layout
from pipeline.lake.connection import connect
from pipeline.lake.damage import naming_damage
from pipeline.resources import read_sql

MAX_TIMED_PLANS = 8  # For a case. A tuner may have timed thousands, and each would be simulated.


def with_timed_plans(groups: list[CaseGroup], lake: Path) -> list[CaseGroup]:
    if not (lake / "measurements").is_dir() or not (lake / layout.FORMAT_FILE).exists():
        return groups
    try:
        timed = _timed_kernels(lake, sorted({group.machine.device.sku for group in groups}))
    except InputError as problem:  # Another sweep's damage must not cost this one its night.
        logging.getLogger("npupipe").warning("No pick rests on a measurement, since %s", problem)
        return groups
    return [_joined(group, timed.filter(pc.equal(timed["device"], group.machine.device.sku))) for group in groups]


@naming_damage()
def _timed_kernels(lake: Path, devices: list[str]) -> pa.Table:
    values = {"case_columns": CASES.arrow.names[1:], "devices": devices, "most": MAX_TIMED_PLANS}
    with connect(lake, None, ["measurements"]) as connection:
        return connection.sql(read_sql("recommend/timed_plans.sql"), params=values).to_arrow_table()


def _joined(group: CaseGroup, timed: pa.Table) -> CaseGroup:
    if not timed.num_rows:
        return group
    rows_of_shape = defaultdict(list)
    for row, shape in enumerate(shape_texts(timed)):
        rows_of_shape[shape].append(row)
    pairs = [(case, row) for case, shape in enumerate(shape_texts(group.cases)) for row in rows_of_shape.get(shape, ())]
    if not pairs:
        return group
    cases, rows = np.array(pairs).T
    timed = timed.take(rows)
    for name in ("case_id", "case_key"):
        timed = timed.append_column(name, group.cases[name].take(cases))
    return replace(group, timed=timed)
