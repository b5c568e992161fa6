import pytest

from pipeline.errors import InputError
from pipeline.hardware import costs
from pipeline.hardware.dtypes import BF16, FP4, FP8, FP32, HF32
from pipeline.hardware.machine import load_machine
from pipeline.hardware.parameters import BY_DTYPE, DECLARED, parse_overrides


def test_datasheet_peak_is_cores_times_8192_times_clock():
    assert load_machine(params="datasheet")["cube_tflops"] == pytest.approx(32 * 8192 * 1.65e9 / 1e12)


@pytest.mark.parametrize(("dtype", "k0"), [(BF16, 16), (HF32, 8), (FP32, 1), (FP8, 32), (FP4, 64)])
def test_cube_ticks_are_fractals(dtype, k0):
    chip = load_machine(params="datasheet").chips[0]
    assert costs.mmad_ticks(chip, dtype, 17, 48, 65) == pytest.approx(2 * 3 * -(-65 // k0))


def test_a_file_scales_chip_rates_to_another_sku(tmp_path):
    path = tmp_path / "p.toml"
    path.write_bytes(
        b'\xef\xbb\xbfdevice = "950PR_957b"\r\n[parameters]\r\ngm_bandwidth_gbps = 700\r\nT_CMD_NS = 7\r\n'
    )
    machine = load_machine("950PR_9589", str(path))
    assert machine["gm_bandwidth_gbps"] == pytest.approx(700 * 1.6 / 1.4)
    assert machine["t_cmd_ns"] == 7


def test_overrides_take_dtype_aliases():
    assert parse_overrides(["cube_factor.tf32=0.25"]) == {"cube_factor.hf32": 0.25}


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("t_cmd=5", "did you mean t_cmd_ns"),
        ("t_cmd_ns", "NAME=NUMBER"),
        ("t_cmd_ns=-1", "must be a number"),
        ("t_cmd_ns=nan", "must be a number"),
        ("gm_bandwidth_gbps=0", "must be a number"),
    ],
)
def test_bad_overrides(assignment, cause):
    with pytest.raises(InputError, match=cause):
        parse_overrides([assignment])


def test_a_newer_parameter_file_is_refused(tmp_path):
    (tmp_path / "p.toml").write_text("format_version = 99")
    with pytest.raises(InputError, match="upgrade"):
        load_machine(params=str(tmp_path / "p.toml"))


@pytest.mark.parametrize("name", DECLARED)
def test_every_declared_parameter_has_a_value_and_reaches_the_chip(name):
    machine, name = load_machine(params="datasheet"), f"{name}.bf16" if name in BY_DTYPE else name
    assert machine.with_values({name: machine[name] / 2 + 0.25}).chips.tobytes() != machine.chips.tobytes()


def test_the_chip_counts_in_ticks():
    chip = load_machine(overrides={"t_cmd_ns": 20, "gm_bandwidth_gbps": 1650, "mmad_latency_ticks": 7}).chips[0]
    assert (chip.t_cmd, chip.gm_rate, chip.mmad_latency) == pytest.approx((20 * 1.65, 1000, 7))
