from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.bmm.cases import case_records
from pipeline.bmm.plans import BRANCHES
from pipeline.bmm.search.best import best_plans
from pipeline.errors import InputError
from pipeline.hardware.dtypes import DTYPES
from pipeline.hardware.machine import load_machine
from pipeline.readers.cases.read import has_plan
from pipeline.readers.cases.rules import case_flops
from pipeline.readers.sweeps.axes import parse_axis
from pipeline.readers.sweeps.sweep_file import load_sweep

FAMILY = '[[family]]\nname = "f"\n'
SMALL = FAMILY + "m = 1\nn = 2\nk = 3\n"


@pytest.fixture
def load(tmp_path):
    def sweep(text):
        (tmp_path / "my sweep.toml").write_text(text, encoding="utf-8")
        return load_sweep(tmp_path / "my sweep.toml")

    return sweep


def rows(spec, *names):
    return [tuple(row.values()) for row in spec.cases.select(names).to_pylist()]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("7", [7]),
        ('"3..5"', [3, 4, 5]),
        ('"16..50 step 16"', [16, 32, 48]),
        ('"3..16 POW2"', [4, 8, 16]),
        ('[1, "4..5", 4, 32.0, "1,024"]', [1, 4, 5, 32, 1024]),
    ],
)
def test_values_lists_and_ranges(load, value, expected):
    assert load(f"{FAMILY}m = {value}\nn = 1\nk = 1").cases["m"].to_pylist() == expected


def test_keys_are_crossed_and_defaults_fill_in(load):
    spec = load(
        '[defaults]\ndtype = ["fp16", "fp8"]\n'
        f'{FAMILY}M = [1, 2]\nn = "m"\nk = 3\nbatch = 4\n'
        '[[family]]\nname = "g"\nshapes = [[8, 1, 2, 3], "2,4,5,6"]\ndtype = "bf16"\ntrans_b = "N"\n'
    )
    assert spec.name == "my_sweep"
    assert rows(spec, "family", "case_id") == [
        ("f", "f_4x1x1x3_fp16"),
        ("f", "f_4x2x2x3_fp16"),
        ("f", "f_4x1x1x3_fp8"),
        ("f", "f_4x2x2x3_fp8"),
        ("g", "g_8x1x2x3_bf16"),
        ("g", "g_2x4x5x6_bf16"),
    ]


def test_samples_are_distinct_seeded_and_independent_of_other_families(load):
    family = FAMILY + 'samples = 2000\nm = "1..65535 log"\nn = "1..1000000 step 3"\nk = [1, "100..199"]\n'
    cases = load(family).cases
    m, n, k = (cases[size].to_numpy() for size in "mnk")
    assert len(set(cases["case_id"].to_pylist())) == 2000
    assert np.mean(m < 256) == pytest.approx(0.5, abs=0.05)  # Half of the 16 octaves.
    assert np.mean(n) == pytest.approx(500_000, rel=0.05)
    assert set(n % 3) == {1}
    assert np.mean(k == 1) == pytest.approx(0.5, abs=0.05)
    assert load(SMALL.replace('"f"', '"other"') + family).cases.slice(1) == cases
    assert load("seed = 1\n" + family).cases != cases


def test_samples_keep_to_the_size_limits(load):
    sizes = "".join(f'{size} = "1..4096"\n' for size in "mnk")
    flops = case_flops(load(f"{FAMILY}{sizes}samples = 50\nmin_gflop = 1\nmax_gflop = 2").cases)
    assert len(flops) == 50
    assert 1e9 <= flops.min() <= flops.max() <= 2e9


def test_nearly_all_of_a_small_family_can_be_sampled(load):
    assert load(f'{FAMILY}m = "1..100"\nn = 1\nk = 1\nsamples = 99').cases.num_rows == 99
    assert load(f'{FAMILY}m = "1..100"\nn = 1\nk = 1\nsamples = 500').cases.num_rows == 100


def test_devices_and_parameters(load, tmp_path):
    spec = load(
        'name = "n-{date}"\ndevices = ["910b2", "Ascend950PR_9589"]\nparams = "fit.toml"\ntop = 2\n'
        "[set]\nlaunch_us = 1\nt_cmd_ns = [0, 50]\ncube_factor.fp8 = [1.5, 2]\n" + SMALL
    )
    assert (spec.name, spec.devices, spec.top) == ("n-{date}", ("Ascend910B2", "Ascend950PR_9589"), 2)
    assert (spec.params, spec.overrides) == (str(tmp_path / "fit.toml"), {"launch_us": 1})
    assert len(spec.variants) == 4
    assert spec.variants[2] == ("t_cmd_ns=50,cube_factor.fp8=1.5", {"t_cmd_ns": 50, "cube_factor.fp8": 1.5})


def test_own_plans_from_keys_and_from_a_file(load, tmp_path):
    (tmp_path / "plans.csv").write_text("name,m,n,k,dtype,base_m,tag\nmine,1,2,3,fp8,64,x\n")
    spec = load(
        f'{SMALL}plan_branch = "IterBatch"\nbase_m = [16, 32]\n'
        '[[family]]\nname = "g"\nfile = "plans.csv"\ndtype = ["fp16", "bf16"]\n'
        '[[family]]\nname = "h"\nshapes = [[1, 2, 3]]\n'
    )
    assert rows(spec, "case_id", "dtype_c", "plan_base_m", "tag") == [
        ("f_1x1x2x3_bf16", "bf16", 16, None),
        ("f_1x1x2x3_bf16", "bf16", 32, None),
        ("mine", "fp16", 64, "x"),
        ("mine#2", "bf16", 64, "x"),
        ("h_1x1x2x3_bf16", "bf16", None, None),
    ]
    assert has_plan(spec.cases).tolist() == [True, True, True, True, False]


def test_a_case_file_is_a_sweep_of_one_family(tmp_path):
    (tmp_path / "a'b.csv").write_text("m,n,k\n1,2,3\n1,2,3\n")
    spec = load_sweep(tmp_path / "a'b.csv")
    assert (spec.name, rows(spec, "family", "m")) == ("a_b", [("a_b", 1)])
    with pytest.raises(InputError, match="did you mean nightly"):
        load_sweep("nighty")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"needs at least one \[\[family\]\]"),
        ("[family]\nm = 1", "in double brackets"),
        ("[[famliy]]\nm = 1", "unknown key 'famliy' .did you mean family"),
        ("[[family]]\nm = 1", "family 1 name: field required"),
        ("top = -1\n" + SMALL, "top: input should be greater"),
        ('devices = "Ascend951"\n' + SMALL, "devices: unknown device"),
        ("[set]\nt_cmd = 5\n" + SMALL, "did you mean t_cmd_ns"),
        ("[set]\nt_cmd_ns = []\n" + SMALL, "0 combinations"),
        ('[backend]\nprogram = "a"\ntimeout = 5\n' + SMALL, "backend: unknown key 'timeout' .did you mean timeout_s"),
        (SMALL + "sample = 5", "family f: unknown key 'sample' .did you mean samples"),
        (SMALL + "top = 5", "top belongs above"),
        (SMALL + "M = 5", "given twice"),
        (SMALL + 'dtype = "fp12"', "family f, dtype: unknown dtype"),
        (SMALL + "batch = 0", "batch must be from 1"),
        (SMALL + "batch = []", "the list is empty"),
        (SMALL + "batch = {from = 1}", "must be a value"),
        (SMALL + 'batch = "8..1"', "holds no value"),
        (SMALL + 'batch = "1..8 by 2"', "is not a range"),
        (SMALL + 'batch = "1-8"', "'1-8' is not a number"),
        (SMALL + 'batch = "1..8 log"', "needs samples"),
        (SMALL + "min_gflop = 1", "leave no case"),
        (SMALL + 'batch = "1..99"\nsamples = 5\nmin_gflop = 1', "only 0 distinct cases"),
        (SMALL + SMALL, "two families are named f"),
        (FAMILY, "give m, n and k"),
        (FAMILY + 'm = "n"\nn = "m"\nk = 1', "has no values of its own"),
        (FAMILY + 'm = "1..2000000000"\nn = "m"\nk = "1..2000000000"', "the limit is 2,000,000"),
        (FAMILY + "m = [1,024]", "not valid TOML"),
    ],
)
def test_a_refusal_names_its_cause(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@given(
    st.lists(st.sampled_from(["0", "1", "16", "9" * 10, "..", ".", " ", " step ", " log", " pow2", "-"]), max_size=7)
)
def test_any_expression_gives_values_or_an_input_error(words):
    with suppress(InputError):
        axis = parse_axis("".join(words))
        positions = axis.draw(np.array([0, 0.5, 1 - 2**-53]))
        assert 0 <= positions.min() <= positions.max() < axis.size
        assert len(axis.cells(positions)) == 3


def test_top_may_be_zero_as_on_the_command_line(load):
    assert load("top = 0\n" + SMALL).top == 0


def test_the_bundled_sweeps():
    demo, nightly = load_sweep("demo"), load_sweep("nightly")
    assert 200 <= demo.cases.num_rows <= 500
    assert "{date}" in nightly.name
    assert nightly.cases.num_rows >= 10_000
    assert np.mean(case_flops(nightly.cases) > 10e9) >= 0.05
    assert {name for side in "abc" for name in nightly.cases[f"dtype_{side}"].to_pylist()} == set(DTYPES)


@pytest.mark.parametrize("name", ["demo", "nightly"])
def test_every_branch_wins_somewhere_in_a_bundled_sweep(name):
    plans, _ = best_plans(case_records(load_sweep(name).cases), load_machine(), 1)
    assert set(plans["branch"][:, 0].tolist()) == set(range(len(BRANCHES)))
