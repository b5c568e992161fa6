"""Lines and sectors, against a count over every row of a matrix."""

import itertools

import numpy as np
import pytest
from pytest import approx

from pipeline.hardware.dtypes import BF16
from pipeline.hardware.rows import Layout, access_of, gm_efficiency, unaligned_share, units_touched
from tests.sim.kernels import round_machine


@pytest.mark.parametrize(
    ("row", "pitch"), list(itertools.product((2, 32, 96, 128, 288, 512, 640), (1076, 1152, 4096, 24574)))
)
def test_the_averages_are_those_of_a_count(row, pitch):
    starts = np.add.outer(np.arange(512) * pitch, np.arange(512) * row).ravel()
    for unit in (128, 512):
        assert units_touched(row, pitch, unit) == approx(np.mean((starts + row - 1) // unit - starts // unit + 1))
    assert unaligned_share(row, pitch) == approx(np.mean((starts % 128 > 0) & (starts % 128 + row > 128)))


def test_a_row_shorter_than_a_sector_wastes_no_more_of_gm():
    chip = round_machine(gm_row_bytes=160).chips[0]
    assert [gm_efficiency(chip, 64 * row, 64) for row in (32, 128, 160, 512)] == approx([0.8, 0.8, 1, 1])


def test_only_rows_along_m_or_n_fetch_more_than_they_use():
    chip = round_machine().chips[0]  # It fetches sectors of 128 B, and a row of 448 B always touches four.
    along_n, along_k = (access_of(chip, Layout(BF16, along, False, 7168), 1, 224, 224) for along in (False, True))
    assert (along_n.fetched, along_k.fetched) == approx((512 / 448, 1))


def test_nz_and_short_whole_rows_are_never_split():
    chip = round_machine(unaligned_row_ns=10, split_row_ns=10).chips[0]
    assert access_of(chip, Layout(BF16, True, True, 1023), 1, 64, 256).split_ticks == 0
    assert access_of(chip, Layout(BF16, True, False, 80), 1, 64, 80).split_ticks == 0
    assert access_of(chip, Layout(BF16, True, False, 144), 1, 64, 144).split_ticks > 0
