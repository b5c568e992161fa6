"""Numbers the forms of events, so that SQL decides once for a form what it would decide for each of its events."""

import numpy as np
import pyarrow as pa

# A form is all that describes an event but its times, its sizes and its place in the code.
FORM = (
    *("subcore", "pipe", "kind", "waits_for", "waits_for_subcore", "src_mem", "dst_mem"),
    *("op", "unit", "dtype", "weight", "slot"),
)


def with_forms(events: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The events with the column `form`, and a row for each form."""
    packed, values = np.zeros(len(events), np.uint8), 1
    known = {name: events[name].combine_chunks() for name in FORM if events[name].null_count < len(events)}
    for column in known.values():
        digits = _from_one(column.dictionary_encode().indices if column.type == pa.int64() else column)
        base = int(digits.max()) + 1
        if values * base > 2**63:
            packed, values = _numbered(packed)
        values *= base
        packed = packed.astype(np.min_scalar_type(values), copy=False)
        packed *= base
        packed += digits
    numbers, count = _numbered(packed)
    examples = np.empty(count, np.int32)
    examples[numbers] = np.arange(len(numbers), dtype=np.int32)
    forms = {name: known[name].take(examples) if name in known else pa.nulls(count, events[name].type) for name in FORM}
    return events.append_column("form", pa.array(numbers)), pa.table(forms | {"form": np.arange(count, dtype=np.int32)})


def _from_one(codes: pa.Array) -> np.ndarray:
    """Each code + 1, and 0 for null. Arrow's own fill_null is ten times slower."""
    validity, values = codes.buffers()
    rows = slice(codes.offset, codes.offset + len(codes))
    digits: np.ndarray = np.frombuffer(values, f"u{codes.type.byte_width}", rows.stop)[rows] + 1
    if codes.null_count:
        digits *= np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")[rows]
    return digits


def _numbered(values: np.ndarray) -> tuple[np.ndarray, int]:
    encoded = pa.array(values).dictionary_encode()
    return encoded.indices.to_numpy(), len(encoded.dictionary)
