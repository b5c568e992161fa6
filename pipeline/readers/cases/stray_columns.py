"""An unknown column is the user's own, unless it looks meant for a field that would then silently take its default."""

import difflib
import re
from collections.abc import Iterable

from pipeline.errors import InputError
from pipeline.readers.cases.fields import Field, Given, holds_dtypes
from pipeline.readers.sheets.cells import name_key, plain, quoted

_ORDINARY_WORDS = ("base", "share", "type", "groupsize", "pitch", "optypes")
_BATCH_FIELDS = {"batch", "batch_a", "batch_b", "batch_shape_a", "batch_shape_b", "a_shape", "shape"}


def refuse_near_misses(given: Given, unknown: Iterable[str], fields: dict[str, Field]) -> None:
    absent = {
        name_key(name): field
        for field, (_, aliases) in fields.items()
        if field not in given.values
        for name in (field, *aliases)
        if name.isascii()  # One character makes another Chinese word.
    }
    for name in unknown:
        if meant := _misspelt(given, name, absent) or _reworded(given, name):
            raise InputError(
                f"{given.sheet.origin}: unknown column {quoted(name)} (did you mean {meant}?); "
                f"rename it, or add {meant} if it is a column of your own"
            )


def _misspelt(given: Given, name: str, absent: dict[str, str]) -> str | None:
    key = name_key(name)
    if not 4 <= len(key) <= 40 or key in _ORDINARY_WORDS:
        return None
    spellings = _one_letter_less(key)
    close = [
        known for known in absent if known[0] == key[0] and len(known) >= 4 and spellings & _one_letter_less(known)
    ]
    if close:
        return absent[difflib.get_close_matches(key, close, 1, 0)[0]]
    if key.startswith("plan") or any(field.startswith("plan_") for field in given.values):
        plan_names = {
            name_key(field.removeprefix("plan_")): field for field in absent.values() if field.startswith("plan_")
        }
        close = difflib.get_close_matches(key.removeprefix("plan"), plan_names, 1, 0.8)
        return plan_names[close[0]] if close else None
    return None


def _one_letter_less(word: str) -> set[str]:
    """Two words share one of these if a letter was added, dropped, changed or moved."""
    return {word, *(word[:index] + word[index + 1 :] for index in range(len(word)))}


def _reworded(given: Given, name: str) -> str | None:
    """A column that speaks of batches, transposes, bias or types in a file that otherwise says nothing of them."""
    key, stated = name_key(name), given.values.keys()
    cells = given.sheet.table[name].drop_null()
    first = plain(str(cells[0])) if len(cells) else ""
    if re.search("batch|批", key) and first.isdigit() and not stated & _BATCH_FIELDS:
        return "batch"
    says_transposed = re.search("transpos|转置|^trans[ab]?$|^trans(left|right|weight)", key) or first in (
        "nt",
        "tn",
        "tt",
    )
    if says_transposed and not stated & {"trans_a", "trans_b"}:
        return "trans_a and trans_b"
    if (
        re.search("bias|偏置", key)
        and first in ("0", "1", "true", "false", "是", "否")
        and not stated & {"has_bias", "bias_shape"}
    ):
        return "has_bias"
    return "dtype" if not stated & {"dtype", "dtype_a", "dtype_b"} and holds_dtypes(given.sheet, name) else None
