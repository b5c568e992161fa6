"""Integer rounding, for compiled and plain code alike. Only `round_down` takes a negative value."""

from pipeline.jit import jitable, quotient

FRACTAL = 16  # The cube works on blocks of 16 rows and 16 columns.


@jitable
def ceil_div(value: int, divisor: int) -> int:
    return quotient(value + divisor - 1, divisor)


@jitable
def round_up(value: int, unit: int) -> int:
    return ceil_div(value, unit) * unit


@jitable
def round_down(value: int, unit: int) -> int:
    return value // unit * unit


@jitable
def padded(value: int) -> int:
    """Rounded up to whole fractals."""
    return (value + FRACTAL - 1) & -FRACTAL
