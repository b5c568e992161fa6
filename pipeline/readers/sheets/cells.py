"""The text of one cell as a number, a flag or a shape. A bad cell raises InputError, without its place."""

import re
from decimal import Decimal
from functools import lru_cache

from pipeline.errors import InputError

MAX_CELL_CHARS = 1000  # For a cell that is parsed; text that is only carried through may be longer.
MAX_TENSOR_AXES = 8
CHINESE_UNITS = {"微秒": "us", "纳秒": "ns", "毫秒": "ms", "秒": "s"}
TIME_UNITS = {unit + end: unit for unit in ("us", "ns", "ms", "s") for end in ("", "ec")} | CHINESE_UNITS
# In GBK, these words of our column names are valid UTF-8 too, and a file with no other Chinese is read as that.
_GBK_AS_UTF8 = {word.encode("gbk").decode(): word for word in ("维", "芯片")}

# Full-width forms, no-break spaces and typographic signs. NFKC would also turn 10³ into 103.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys((0xA0, 0x2009, 0x202F, 0x3000), 32)
_TO_ASCII |= {0x2212: ord("-"), 0xD7: ord("x"), 0xB5: ord("u"), 0x3BC: ord("u"), 0x2019: ord("'")}
_NUMBER_BY_MARK = {
    mark: re.compile(
        rf"([+-]?)(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}(?:[{other} '_]\d{{3}})+)(?:[{mark}](\d*))?(e[+-]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y", "on", "是", "真", "有", "√", "✓"), True)
_FLAGS |= dict.fromkeys(("0", "false", "f", "no", "n", "off", "否", "假", "无"), False)
# BLAS writes C for the conjugate transpose, which for real numbers is the transpose.
_TRANSPOSES = dict.fromkeys(("c", "trans", "conjtrans", "transpose", "transposed", "转置"), True)
_TRANSPOSES |= dict.fromkeys(("notrans", "notranspose", "none", "不转置", "非转置"), False)
_BLAS_PREFIX = re.compile(r"^(cu|hip|acl|roc|c)blas(operation|op)?|^acltrans")
_AFTER_DIGIT = re.compile(r"(?<=^[01])([.,]0*)?(e[+-]?0+)?$")  # A spreadsheet may write 1 as 1.00 or 1E+00.
_LENGTH = re.compile(r"(0|[1-9]\d{0,17})(?:\.0+)?", re.ASCII)


def plain(text: str) -> str:
    """Lower case, in ASCII where a character has an ASCII twin."""
    return (text if text.isascii() else text.translate(_TO_ASCII)).strip().lower()


@lru_cache(1 << 14)  # Every file is held against the same thousand names.
def name_key(name: str) -> str:
    """What is left of a column name without letter case, spaces and punctuation."""
    for misread, word in _GBK_AS_UTF8.items():
        name = name.replace(misread, word)
    return "".join(filter(str.isalnum, plain(name)))


def quoted(text: str) -> str:
    """A cell as an error message shows it."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def number_readings(text: str, unit: str = "") -> dict[str, Decimal]:
    """The value under each decimal mark that the text allows: 1,024 has two readings, and 1,5 has one."""
    readings, bare = {}, plain(text)
    if not bare.isascii():
        for word, letters in CHINESE_UNITS.items():
            bare = bare.replace(word, letters)
    bare = bare.removesuffix(unit).rstrip()
    for mark, pattern in _NUMBER_BY_MARK.items():
        if match := pattern.fullmatch(bare):
            sign, whole, fraction, exponent = match.groups("")
            readings[mark] = Decimal(f"{sign}0{''.join(filter(str.isdigit, whole))}.{fraction}{exponent}")
    if not readings:
        raise InputError(f"{quoted(text)} is not a number")
    return readings


def parse_flag(text: str) -> bool:
    if (flag := _FLAGS.get(_AFTER_DIGIT.sub("", plain(text)))) is None:
        raise InputError(f"{quoted(text)} is not true or false; write 1, true, yes or 0, false, no")
    return flag


def parse_transpose(text: str) -> bool:
    """A flag, or a BLAS library's word."""
    word, prefixed = _BLAS_PREFIX.subn("", name_key(text))
    return _TRANSPOSES[word] if word in _TRANSPOSES else parse_flag(word if prefixed else text)


def parse_shape(text: str) -> tuple[int, ...]:
    """Axis lengths from 8x64x32, 8*64*32, 8,64,32 or (8, 64, 32)."""
    body = plain(text).strip('"').removeprefix("torch.size")
    while body[:1] + body[-1:] in ("()", "[]"):
        body = body[1:-1].strip()
    if body in ("", "none"):
        return ()
    # One kind of separator only, so 1,024x512 is refused and not read as three axes.
    separator = next((mark for mark in "x*" if mark in body), ",")
    matches = [_LENGTH.fullmatch(part.strip()) for part in body.removesuffix(",").split(separator)]
    lengths = tuple(int(match[1]) for match in matches if match)
    if len(lengths) < len(matches):
        raise InputError(f"{quoted(text)} is not a shape; write whole numbers like 8x64x32 or 8,64,32")
    if len(lengths) > MAX_TENSOR_AXES:
        raise InputError(f"{quoted(text)} has more than {MAX_TENSOR_AXES} axes")
    return lengths


def shape_text(lengths: tuple[int, ...]) -> str:
    return "x".join(map(str, lengths))
