"""The default parameters against published timings of the 950. A new fit of them must keep these."""

import pytest

from tests.sim import published


def test_the_8192_cube_is_within_2_percent():
    assert published.cube_8192_us() == pytest.approx(published.CUBE_8192_US, rel=0.02)


@pytest.mark.parametrize("name", published.DMA_US)
def test_copies_into_l1_are_within_10_percent(name):
    row_bytes, pitch, expected = published.DMA_US[name]
    assert published.copy(row_bytes, pitch=pitch)[0] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("name", published.REUSE)
def test_l2_hit_rates_are_within_5_points(name):
    slices, expected, _ = published.REUSE[name]
    assert published.copy(2048, slices, repeats=4)[2] == pytest.approx(expected, abs=5)


def test_the_tuning_steps_come_in_the_published_order():
    untuned, buffered, sliding = (published.variant_us(fields) for fields, _ in published.VARIANTS.values())
    assert untuned > buffered > sliding
