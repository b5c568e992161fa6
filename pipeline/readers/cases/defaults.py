"""Says which columns were not used and which fields took their defaults, since one may be meant for the other."""

import logging
from collections.abc import Sequence

from pipeline.readers.cases.fields import Given

# Each default, and the fields of which any one overrides it.
_DEFAULTS = {
    "batch 1": ("batch", "batch_a", "batch_b", "batch_shape_a", "batch_shape_b"),
    "dtype bf16": ("dtype", "dtype_a", "dtype_b"),
    "trans_a false": ("trans_a",),
    "trans_b false": ("trans_b",),
    "has_bias false": ("has_bias", "bias_shape"),
    "b_nz false": ("b_nz",),
}
_MOST_NAMES = 12


def report_defaults(given: Given, unused: Sequence[str]) -> None:
    stated = {field for field, values in given.values.items() if values.null_count < len(values)}
    taken = [default for default, fields in _DEFAULTS.items() if stated.isdisjoint(fields)]
    if stated.isdisjoint(("dtype", "dtype_a")) != stated.isdisjoint(("dtype", "dtype_b")):
        taken.append(f"{'dtype_b' if 'dtype_a' in stated else 'dtype_a'} bf16")
    if stated & {"dtype_a", "dtype_b"} and stated.isdisjoint(("dtype", "dtype_c")):
        taken.append("dtype_c bf16")
    if unused and taken:
        more = f" and {len(unused) - _MOST_NAMES} more" if len(unused) > _MOST_NAMES else ""
        logging.getLogger("npupipe").warning(
            "%s: columns not used: %s%s. Not given, so by default: %s.",
            *(given.sheet.origin, ", ".join(unused[:_MOST_NAMES]), more, ", ".join(taken)),
        )
