"""The compiled header against `recommend --rules`."""

import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest

import pipeline
from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.tables.plan_columns import L2_POLICIES_IN, RESIDENT
from pipeline.deploy.dispatch.files import write_rules
from pipeline.deploy.dispatch.rules import Region, Rule, Rules
from pipeline.deploy.dispatch.shapes import limits_of, shapes_of
from pipeline.deploy.dispatch.templates import FIELDS
from pipeline.hardware.dtypes import DTYPES
from pipeline.hardware.machine import load_machine
from tests.deploy.dispatch.examples import any_cases, any_templates

GIVEN = ("batch_a", "batch_b", "m", "n", "k", "dtype_a", "dtype_b", "dtype_c", "trans_a", "trans_b", "has_bias", "b_nz")
SAME = ("used_core_num", "fold_batch", "b_l1", "b_l0", "merge_b0", "single_core_m", "single_core_n", "single_core_k")
SAME += ("k_l1", "base_m", "base_n", "base_k", "l1_stages", "l0_stages", "l0c_stages", "fixpipe_unitflag", "swizzle_w")
SAME += ("tail_m_main", "tail_n_main", "tail_k_cnt")
PRINTED = ("rule", "fits", "branch", "hold_a", "hold_b", "bypass_a", "bypass_b", "spread_tail", *SAME)
PROGRAM = """
#include <stdio.h>
#include "rules.h"
long long next() {{ long long value = -1; return scanf("%lld", &value) == 1 ? value : -1; }}
int main() {{
  for (long long count = next(); count > 0; --count) {{
    npupipe::Case given;
    {reads}
    const npupipe::Plan plan = npupipe::dispatch(given);
    {prints}
  }}
}}
""".format(
    reads=" ".join(f"given.{name} = static_cast<decltype(given.{name})>(next());" for name in GIVEN),
    prints=" ".join(f'printf("%lld ", static_cast<long long>(plan.{name}));' for name in PRINTED),
)


def assert_header_agrees(folder, cases):
    """Returns how many cases took a template's plan."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    (folder / "main.cpp").write_text(PROGRAM)
    flags = ["-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-ftrapv"]
    subprocess.run(["g++", *flags, "main.cpp", "-o", "main"], cwd=folder, check=True)
    rows = [
        " ".join(str(DTYPES.index(value) if isinstance(value, str) else int(value)) for value in row.values())
        for row in cases.select(GIVEN).to_pylist()
    ]
    text = "\n".join([str(len(rows)), *rows])
    printed = subprocess.run([folder / "main"], input=text, text=True, capture_output=True, check=True).stdout
    got = dict(zip(PRINTED, np.array(printed.split(), np.int64).reshape(len(rows), -1).T, strict=True))

    result = pipeline.recommend(cases, rules=folder / "rules.json")
    fits = got["fits"] > 0
    assert result["dispatch_rule"].fill_null(0).to_pylist() == got["rule"].tolist()
    assert all(result["is_vendor"].to_numpy()[~fits]) and all(result["feasible"].to_numpy()[fits])
    ruled, got = result.filter(fits), {name: values[fits] for name, values in got.items()}
    expected = {name: got[name] for name in SAME} | {
        "branch": np.take(BRANCHES, got["branch"]),
        "resident": np.take(RESIDENT, 3 * got["hold_a"] + got["hold_b"]),
        "l2_policy_in": np.take(L2_POLICIES_IN, got["bypass_a"] + 2 * got["bypass_b"]),
    }
    assert [name for name in expected if (ruled[f"plan_{name}"].to_numpy() != expected[name]).any()] == []
    is_spread = (ruled["plan_tail_strategy"].to_numpy() == "A1b") & (got["tail_m_main"] == 0)
    assert (is_spread == got["spread_tail"]).all()
    return fits.sum()


@pytest.mark.parametrize(
    ("device", "deployable", "count"), [("Ascend950PR_9589", False, 10_000), ("910B2", True, 2000)]
)
def test_the_header_gives_the_same_plans(tmp_path, device, deployable, count):
    machine = load_machine(device)
    cases = any_cases(count, machine, seed=3)
    partial = {"batch_a": 6, "batch_b": 2, "batch_shape_a": "2x3", "batch_shape_b": "2x1"}
    cases = pa.concat_tables([cases, pa.Table.from_pylist([cases.slice(0, 1).to_pylist()[0] | partial], cases.schema)])
    kinds, rules = shapes_of(cases).kinds, []
    for number, template in enumerate(any_templates(64, seed=4).tolist()):
        m = (1, 40) if number % 2 else (42, 5000)
        regions = [Region(kind, (1, 4000), m, (1, 150_000), (0, 150_000)) for kind in kinds[number // 2 :: 32]]
        rules.append(Rule(regions, dict(zip(FIELDS, template, strict=True)) if number else None))
    stored = Rules(1, machine.device.sku, "default", limits_of(machine, deployable), rules)
    for name in ("rules.h", "rules.json"):
        write_rules(stored, tmp_path / name)
    assert 0.7 * count < assert_header_agrees(tmp_path, cases) < 0.95 * count


def test_a_device_name_stays_text(tmp_path):
    machine = load_machine()
    kind = shapes_of(any_cases(1, machine, seed=0)).kinds[0]
    rules = [Rule([Region(kind, *[(1, 2)] * 4)], None)]
    write_rules(Rules(1, "a\n#error b", "", limits_of(machine, False), rules), tmp_path / "rules.h")
    assert "#error" not in (tmp_path / "rules.h").read_text()
