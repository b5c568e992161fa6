"""Streams the events of a Chrome trace file in batches, so that memory does not depend on the file's size."""

import codecs
import json
import re
import zlib
from collections.abc import Iterator
from math import nan
from pathlib import Path
from typing import Any

import msgspec

from pipeline.errors import InputError
from pipeline.readers.open_bytes import open_bytes
from pipeline.readers.traces import limits

BLOCK_BYTES = 1 << 18  # Small enough for a batch's objects to stay in the processor's cache.
EPOCH_WRAP = 10**11  # Below this a float keeps a hundredth of a tick, even of a time in microseconds.

Scalar = int | float | str | None


class Args(msgspec.Struct, frozen=True, gc=False):
    """The keys that some dialect needs. The decoder skips all others without building them."""

    task_id: Scalar = None
    pc: Scalar = None
    arguments: str | None = None
    source: str | None = None
    stack: msgspec.Raw = msgspec.Raw(b"null")  # Decoded once for each program counter.
    wait_time: float | None = nan
    code: str | None = None
    addr: Scalar = None
    detail: str | dict[str, Any] | None = None
    pc_addr: Scalar = None
    process_bytes: Scalar = None
    processed_bytes: Scalar = None
    burst_number: Scalar = None
    n: Scalar = None
    matrix_dim_m: Scalar = None
    matrix_dim_n: Scalar = None
    matrix_dim_k: Scalar = None
    matrix_a_dtype: Scalar = None
    ub_bank_conflicts_read: Scalar = None
    ub_bank_conflicts_write: Scalar = None
    target_pipe: Scalar = None
    sync_buffer_id: Scalar = None
    name: Scalar = None


class Event(msgspec.Struct, gc=False):
    name: str | None = ""
    pid: int | str | None = None
    tid: int | str | None = None
    ph: str = ""
    ts: float | None = nan
    dur: float | None = nan
    args: Args = Args()
    id: Scalar = None


class _Document(msgspec.Struct):
    events: list[Event] = msgspec.field(name="traceEvents")


_DECODER = msgspec.json.Decoder(_Document, strict=False)  # Not strict: some tools write `ts` as a string.
_OPENING = b'{"traceEvents":['
_ARRAY_START = re.compile(rb'\s*\[|\s*(\{).*?"traceEvents"\s*:\s*\[', re.DOTALL)
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*(?=\{)")
_NOT_FINITE = re.compile(rb'(?<=":)( ?)(?:NaN|-?Infinity)(?=\s*[,}])')
_NULL_ARGS = re.compile(rb'("args"\s*:\s*)null')
_CONTROLS_AS_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_EPOCH_DIGITS = re.compile(rb'("ts"\s*:\s*"?)\d+(\d{%d})(?![\d.]*[eE])' % (len(str(EPOCH_WRAP)) - 1))
_FAILURES = (OSError, EOFError, zlib.error)


def looks_like_trace(path: Path) -> bool:
    """For a JSON file whose name says nothing. One that cannot be opened might be a trace, and fails as one."""
    try:
        with open_bytes(path) as file:
            head = file.read(1 << 16)
    except _FAILURES:
        return True
    return b'"traceEvents"' in head or (b'"ph"' in head and b'"pid"' in head)


def event_batches(path: Path, from_epoch: bool = False) -> Iterator[list[Event]]:
    """Times `from_epoch` come modulo EPOCH_WRAP. Their leading digits go before a float can lose the last ones."""
    try:
        for text, closing, offset in _pieces(path):
            yield _decode(path, _EPOCH_DIGITS.sub(_without_epoch, text) if from_epoch else text, closing, offset)
    except _FAILURES as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or f'damaged gzip data: {error}'}") from None
    except RecursionError:
        raise InputError(f"{path}: JSON nested too deeply") from None


def _without_epoch(time: re.Match[bytes]) -> bytes:
    return b"%s%d" % (time[1], int(time[2]))


def read_side_file(path: Path) -> Any:
    """The whole of a small JSON file."""
    try:
        with open_bytes(path) as file:
            text = file.read(limits.MAX_SIDE_FILE_BYTES + 1)
        if len(text) <= limits.MAX_SIDE_FILE_BYTES:
            return json.loads(text, strict=False)
    except (*_FAILURES, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or f'not valid JSON: {error}'}") from None
    except RecursionError:
        raise InputError(f"{path}: JSON nested too deeply") from None
    raise InputError(f"{path}: larger than the limit of {limits.MAX_SIDE_FILE_BYTES >> 20} MiB for this kind of file")


def _blocks(path: Path) -> Iterator[bytes]:
    size, total = path.stat().st_size, 0
    if size > limits.MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {limits.MAX_FILE_BYTES >> 30} GiB for a trace")
    allowed = min(limits.MAX_FILE_BYTES, max(limits.EXPANSION_FREE_BYTES, size * limits.MAX_EXPANSION))
    with open_bytes(path) as file:
        while block := file.read(BLOCK_BYTES):
            total += len(block)
            if total > allowed:
                raise InputError(
                    f"{path}: expands past the limit of {limits.MAX_EXPANSION} times its size, "
                    f"or {limits.MAX_FILE_BYTES >> 30} GiB"
                )
            yield block


def _pieces(path: Path) -> Iterator[tuple[bytes | memoryview, bytes, int]]:
    """Runs of whole events, each with the text that would close it and its offset."""
    blocks = _blocks(path)
    text, offset, is_bare = _skip_to_events(path, blocks)
    for block in blocks:
        text += block
        if gap := _last_gap(text, len(block)):
            yield memoryview(text)[: gap.start() + 1], b"]}", offset
            text, offset = text[gap.end() :], offset + gap.end()
        elif len(text) > limits.MAX_EVENT_BYTES:
            raise InputError(
                f"{path}: no event ends within the limit of {limits.MAX_EVENT_BYTES >> 20} MiB after byte {offset:,}"
            )
    if is_bare:  # The format lets a bare array end without its bracket, and after a comma.
        yield text.rstrip().removesuffix(b"]").rstrip().removesuffix(b","), b"]}", offset
    else:
        yield text.rstrip(), b"", offset


def _skip_to_events(path: Path, blocks: Iterator[bytes]) -> tuple[bytes, int, bool]:
    """The text read after the array's opening bracket, its offset, and whether the array is the whole file."""
    text = b""
    for block in blocks:
        text += block
        if start := _ARRAY_START.match(text, len(codecs.BOM_UTF8) * text.startswith(codecs.BOM_UTF8)):
            return text[start.end() :], start.end(), start[1] is None
        if len(text) > limits.MAX_EVENT_BYTES:
            break
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path}: UTF-16 text; save it as UTF-8")
    cause = "it has no traceEvents array" if text.strip() else "the file is empty"
    raise InputError(f"{path}: not a Chrome trace: {cause}")


def _last_gap(text: bytes, new_bytes: int) -> re.Match[bytes] | None:
    """A late place between two events. `},{` also occurs inside events, but is not followed by a phase there."""
    for reach in (1 << 11, 1 << 15, new_bytes):
        for gap in reversed(list(_BETWEEN_OBJECTS.finditer(text, max(0, len(text) - reach)))[-256:]):
            try:
                following, _ = json.JSONDecoder(strict=False).raw_decode(text[gap.end() :].decode("latin-1"))
            except ValueError:
                continue
            if "ph" in following:
                return gap
    return None


def _decode(path: Path, text: bytes | memoryview, closing: bytes, offset: int) -> list[Event]:
    document = b"".join((_OPENING, text, closing))
    try:
        try:
            return _DECODER.decode(document).events
        except (msgspec.DecodeError, UnicodeDecodeError):
            return _DECODER.decode(_as_strict_json(document)).events
    except msgspec.ValidationError as error:
        cause = re.sub(r"\$\.traceEvents\[\d+\]\.?", "", str(error)).replace(" - at ``", "")
        raise InputError(f"{path}: an event after byte {offset:,} has the wrong form: {cause}") from None
    except msgspec.DecodeError as error:
        place = re.search(r"\(byte (\d+)\)", str(error))
        if "truncated" in str(error) or (place and int(place[1]) >= len(_OPENING) + len(text)):
            raise InputError(f"{path}: truncated: the file ends in the middle of its JSON") from None
        if not place:
            raise InputError(f"{path}: not valid JSON after byte {offset:,}: {error}") from None
        raise InputError(f"{path}: not valid JSON near byte {offset + int(place[1]) - len(_OPENING):,}") from None


def _as_strict_json(document: bytes) -> bytes:
    """Tools write NaN and null args, and copy any byte of an operand or a source line into a string."""
    text = document.translate(_CONTROLS_AS_SPACES).decode(errors="replace").encode()
    return _NULL_ARGS.sub(rb"\1{  }", _NOT_FINITE.sub(rb"\1null", text))
