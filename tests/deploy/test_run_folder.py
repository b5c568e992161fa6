import ast
import json

import pytest

from pipeline.bmm.cases import case_records
from pipeline.bmm.tables.user_plans import plan_records
from pipeline.deploy.kernel.emit import emit_kernel
from pipeline.deploy.run_folder import write_run_folder
from pipeline.deploy.run_script import RunFailure, require_unedited, split_calls
from pipeline.errors import InputError
from pipeline.hardware.machine import load_machine
from pipeline.readers.cases.read import has_plan, read_cases
from tests.deploy.examples import table_of

CHIP = "Ascend910B3"
CASE = {"batch_a": 3, "batch_b": 3, "m": 20, "n": 48, "k": 70}
PLANNED = CASE | {"plan_branch": "IterBatch"}


def write(folder, *rows):
    return write_run_folder(table_of(*rows), folder, load_machine, CHIP).to_pylist()


def test_plans_csv_states_the_plan_of_each_kernel_in_full(tmp_path):
    name = '=A1"""\nimport os'
    own, _ = write(tmp_path, PLANNED | {"case_id": name}, CASE | {"trans_b": True})
    table, machine = read_cases(tmp_path / "plans.csv"), load_machine(CHIP)
    assert has_plan(table).tolist() == [True, False]
    assert table["case_id"][0].as_py() == name
    cases = case_records(table[:1])
    kernel = emit_kernel(cases, plan_records(table[:1], cases, machine), machine)
    assert (tmp_path / "kernels" / f"{own['kernel']}.py").read_text() == kernel.source
    stock = list(json.loads((tmp_path / "runs.json").read_text()).values())[1]
    assert (stock["kernel"], stock["stored_a"], stock["stored_b"]) == (None, [3, 20, 70], [3, 48, 70])


def test_the_folder_imports_nothing_of_npupipe(tmp_path):
    write(tmp_path, PLANNED)
    nodes = [node for path in tmp_path.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert "from ptodsl import pto" in imports
    assert not [line for line in imports if "pipeline" in line]


def test_rows_that_cannot_run_are_left_out_with_their_reason(tmp_path):
    rows = PLANNED | {"has_bias": True}, PLANNED | {"plan_used_core_num": 99}, CASE | {"dtype_c": "fp32"}, CASE, CASE
    runs = write(tmp_path, *rows)
    for run, reason in zip(runs, ("bias is unchecked", "used_core_num is 99", "no stock call"), strict=False):
        assert run["run"] is None
        assert reason in run["reason"]
    assert read_cases(tmp_path / "plans.csv")["run"].to_pylist() == [runs[3]["run"], runs[4]["run"]]
    with pytest.raises(InputError, match="nothing can run; case case_1: a bias"):
        write(tmp_path / "empty", rows[0])
    assert not (tmp_path / "empty").exists()


def test_a_file_that_the_user_changed_is_never_replaced(tmp_path):
    write(tmp_path, PLANNED)
    write(tmp_path, PLANNED)
    (tmp_path / "plans.csv").write_text("my times")
    with pytest.raises(InputError, match=r"plans\.csv .* has changed since"):
        write(tmp_path, PLANNED | {"m": 21})
    assert (tmp_path / "plans.csv").read_text() == "my times"
    assert len(list((tmp_path / "kernels").iterdir())) == 1


def test_an_edited_kernel_is_not_timed_under_its_old_plan(tmp_path):
    (run,) = write(tmp_path, PLANNED | {"plan_fixpipe_unitflag": True})
    kernel = tmp_path / "kernels" / f"{run['kernel']}.py"
    kernel.write_bytes(kernel.read_bytes().replace(b"\n", b"\r\n"))  # A copy through Windows is no edit.
    require_unedited(kernel)
    kernel.write_text(kernel.read_text().replace("UNIT_FLAG = True", "UNIT_FLAG = False"))
    with pytest.raises(RunFailure, match="was edited"):
        require_unedited(kernel)


@pytest.mark.parametrize(("flush", "call"), [("r", "m"), ("sr", "tm"), ("rr", "m"), ("r", "rmr")])
def test_a_profile_is_split_into_calls_whatever_the_flush_launches(flush, call):
    kernels = [{"Type": kind} for kind in flush + 3 * (flush + call)]
    assert ["".join(kernel["Type"] for kernel in kernels) for kernels in split_calls(kernels, 3)] == [call] * 3


@pytest.mark.parametrize("kinds", ["", "rrrr", "rrmrmr", "rrmrrm"])
def test_a_profile_that_lost_a_kernel_gives_no_time(kinds):
    with pytest.raises(RunFailure, match="not 3 equal calls"):
        split_calls([{"Type": kind} for kind in kinds], 3)
