"""Files that users may give by mistake: what each is, and what to give instead."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.errors import InputError

_ARCHIVE = r"\.(zip|tar|tgz|tar\.(gz|bz2|xz|zst)|7z|rar)"
_NPUSIM_RUN = "give `diagnose` or `ingest` the run's folder, which holds record/ and report/"
_MSPROF_RUN = "give `diagnose` or `ingest` the OPPROF folder that it is in"
_NO_SHAPES = "which holds no shapes; `diagnose` and `ingest` read it"
_RESULT_MARKS = ("OpBasicInfo*.csv", "OPPROF_*", "simulator", "record", "report", "core*.*core?")
_KERNEL_TABLE = "give the profile's kernel_details.csv or op_summary table"

# By the whole of a file's name, in lower case.
_NEVER_READ = {
    r"visualize_data.*\.bin": f"msprof's data for MindStudio Insight; {_MSPROF_RUN}",
    r".*\.npu[-._]rep": f"npusim's packed report for its viewer; {_NPUSIM_RUN}",
    r"(chip\d+_)?instr\.bin": "the simulator's raw log; give the folder that `npusim report -e` makes of it",
    r".*\.dump": f"a raw log of the simulator; {_MSPROF_RUN}, once msprof has parsed it",
    r".*_(instr|code)_exe.*\.csv": f"msprof's table of instructions, which has no timeline; {_MSPROF_RUN}",
    r".*\.slice_\d+(\.done)?": f"raw profiler data; run `msprof --export=on` on its folder, and {_KERNEL_TABLE}",
    r"(npusim|cannsim)\.log|summary\.md|pc_source_map\.json": f"a side file of the simulator; {_NPUSIM_RUN}",
    r".*\.(ncu-rep|nsys-rep|qdrep)": "a profile of an NVIDIA GPU; give one of an Ascend NPU, or a table of shapes",
    r".*\.(o|so|elf)": "compiled code; give the output of a run of it. `ingest --elf` takes source lines from it",
    r".*\.(om|onnx|air|pt|pth|ckpt|safetensors|gguf)": f"a model or its weights; profile it, and {_KERNEL_TABLE}",
    r".*\.(html?|pdf|png|jpe?g|docx?|pptx?)": "a page or a picture; give the data that it was made from",
    rf".*{_ARCHIVE}": "an archive; unpack it, and give the folder or file inside",
    r".*\.bin": "raw data, such as a tensor or a tool's own cache; give the folder of the tool's results, or a table",
}
# What some commands read, but which holds no table of cases or timings.
_WITHOUT_CASES = {
    r"\d{4}_.*\.db": f"npusim's record of one launch, {_NO_SHAPES}",
    r"(trace_view|msprof_\d+.*)\.json(\.gz)?": f"a whole model's timeline; {_KERNEL_TABLE}",
    r"(dump2)?trace(_core\d+.*|_chip\d+.*|_allchips)?\.json(\.gz)?|summary\.json": (f"simulator output, {_NO_SHAPES}"),
    r"(opbasicinfo|pipeutilization|arithmeticutilization|resourceconflictratio|l2cache|memory(l0|ub)?)(_\d+)?\.csv": (
        f"a table of `msprof op`, which holds no shapes; {_MSPROF_RUN}"
    ),
}
# By the first bytes of a file that is no text.
SQLITE_MARK = b"SQLite format 3\0"
_BY_START = {
    re.escape(SQLITE_MARK): "a database, which this option does not take; give a table",
    rb"PK\x03\x04": "a workbook, whose name must end in .xlsx; or an archive, to be unpacked",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted workbook; the name of an old one must end in .xls",
    rb"PAR1": "Parquet, whose name must end in .parquet",
    rb"\x1f\x8b": "gzipped, so its name must end in .gz",
    rb"(?s)(?!\xff\xfe|\xfe\xff).*[\x01-\x08]": "binary data; give a table, or the folder of a tool's results",
}


def first_bytes(path: Path) -> bytes:
    """None of a pipe, which can be read only once."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4096)
    return b""


def not_text_error(path: Path) -> InputError:
    start = b"" if path.suffix.lower() == ".gz" else first_bytes(path)
    kind = next((f"this is {kind}" for mark, kind in _BY_START.items() if re.match(mark, start)), None)
    return InputError(f"{path}: {kind or 'not text in UTF-8, GBK or UTF-16; save it as CSV UTF-8'}")


def unread_kind(path: Path) -> str | None:
    """For a file that no command reads, what it is and what to give instead."""
    return _lookup(_NEVER_READ, path)


@contextmanager
def naming_mistaken(path: object, holds_cases: bool = False) -> Iterator[None]:
    """If reading the file fails and its name shows it to be of another kind, the error says so."""
    try:
        yield
    except InputError:
        kinds = _NEVER_READ | _WITHOUT_CASES if holds_cases else _NEVER_READ
        if isinstance(path, Path) and (kind := _lookup(kinds, path)) and path.is_file():
            raise InputError(f"{path}: this is {kind}") from None
        if holds_cases and isinstance(path, Path) and any(any(path.glob(mark)) for mark in _RESULT_MARKS):
            raise InputError(f"{path}: this is a folder of results, {_NO_SHAPES}") from None
        raise


def _lookup(kinds: dict[str, str], path: Path) -> str | None:
    return next((kind for pattern, kind in kinds.items() if re.fullmatch(pattern, path.name.lower())), None)
