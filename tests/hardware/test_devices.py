import csv
import io

import pytest

from pipeline.errors import InputError
from pipeline.hardware.devices import SPEC_FIELDS, bundled_devices, load_device
from pipeline.hardware.machine import load_machine


def test_every_sku_is_listed_with_its_14_fields(npupipe):
    rows = list(csv.DictReader(io.StringIO(npupipe("devices", "--format", "csv").out)))
    assert len(rows) == 62
    assert len(SPEC_FIELDS) == 14
    assert all(row[name.upper()] for row in rows for name in SPEC_FIELDS)


def test_mlir_counts_bits(npupipe):
    out = npupipe("devices", "910b2", "--format", "mlir").out
    assert '#hacc.target<"Ascend910B2">' in out
    assert '#hacc.target_device_spec<#dlti.dl_entry<"AI_CORE_COUNT", 24 : i32>, ' in out
    assert f'<"UB_SIZE", {192 * 1024 * 8} : i32>' in out
    assert out.strip().endswith('#dlti.dl_entry<"ARCH", "dav-c220">>')


def test_data_paths_differ_between_architectures():
    old, new = (load_device(sku).architecture["data_paths"] for sku in ("910B2", "950PR_9589"))
    assert "GM>L0A" in old and "GM>L0A" not in new
    assert "L0C>UB" in new and "L0C>UB" not in old


def test_an_estimate_is_marked_assumed():
    assert load_machine("910B4", "datasheet").parameters["gm_bandwidth_gbps"][:2] == (1060, "assumed")
    assert load_machine("910B2", "datasheet").parameters["gm_bandwidth_gbps"][:2] == (1600, "datasheet")


@pytest.mark.parametrize("name", ["Ascend910B4-1", "Ascend910B4_1", "ascend 910b4-1"])
def test_the_faster_910b4_is_a_chip_of_its_own(name):
    device = load_device(name)
    assert (device.sku, device.cube_core_count, device.clock_mhz) == ("Ascend910B4-1", 20, 1650)
    assert {"l2_size_bytes", "gm_bandwidth_bytes_per_s"} <= set(device.assumed)


def test_every_sku_is_found_under_its_own_name():
    assert all(load_device(sku) is device for sku, device in bundled_devices().items())


@pytest.mark.parametrize("name", ["310P", "Ascend310P3", "Ascend 310", "910A", "Ascend910", "Ascend910ProB", "610"])
def test_a_chip_that_is_not_modelled_is_not_taken_for_a_misspelling(name):
    with pytest.raises(InputError, match="known chip that npupipe does not model") as refusal:
        load_device(name)
    assert not any(sku in str(refusal.value) for sku in bundled_devices())


def test_a_series_is_answered_with_its_skus():
    with pytest.raises(InputError, match="Ascend910B1, Ascend910B2, Ascend910B3, Ascend910B4, Ascend910B4-1;"):
        load_device("Ascend910B")


def test_a_missing_figure_is_named_and_can_be_supplied(npupipe, tmp_path):
    refused = npupipe("recommend", "--shape", "1,64,64,64", "--device", "Ascend950PR_957a")
    assert refused.code == 2
    assert "clock_mhz" in refused.err and 'like = "Ascend950PR_957a"' in refused.err
    figures = "clock_mhz = 1650\nl2_size_bytes = 117440512\ngm_bandwidth_bytes_per_s = 1.4e12"
    (tmp_path / "mine.toml").write_text(f'like = "Ascend950PR_957a"\n{figures}')
    assert npupipe("recommend", "--shape", "1,64,64,64", "--device", "mine.toml").code == 0


def test_every_sku_with_a_clock_loads():
    timed = [sku for sku, device in bundled_devices().items() if device.clock_mhz]
    assert len(timed) == 57
    assert all(load_machine(sku).chips.gm_rate > 0 for sku in timed)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('like = "910B2"\nl1_sise = 1', "did you mean l1_size"),
        ('like = "910B2"\nl0c_size = 0', "l0c_size must be"),
        ('like = "910B2"\nnpu_arch = 7', "npu_arch must be one of"),
        ('sku = "Mine"', "missing ai_core_count"),
        ("like = ", "not valid TOML"),
    ],
)
def test_a_bad_device_file_names_its_fault(tmp_path, text, cause):
    (tmp_path / "chip.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_device(str(tmp_path / "chip.toml"))
