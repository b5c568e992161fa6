"""Maps program counters to source lines, from what the simulator wrote or from the kernel's ELF file."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.errors import InputError
from pipeline.readers.traces.chrome.stream import read_side_file
from pipeline.readers.traces.operands import program_counter, whole_number

SourceLine = tuple[str, int, str | None]  # File, line and function.

TOOL_SECONDS = 120
_TOOLKIT_HEADERS = re.compile("/asc/include/|/impl/basic_api/|/tikcfw/|kernel_operator|kernel_event|kernel_utils")
_TOOL_FOLDERS = ("tools/msobjdump", "tools/msopprof/bin", "tools/mssanitizer/bin")
_CONTAINER_SECTIONS = (b".aicore_binary", b".ascend.kernel.")
_LOCATION = re.compile(r"\s*(.+?):(\d{1,9})(?::\d+)?\s*")


def from_stack(stack: str) -> SourceLine | None:
    """From lines of file:line, innermost first."""
    matches = (_LOCATION.fullmatch(text[:1000]) for text in stack.splitlines())
    return _users_frame([(match[1], int(match[2]), None) for match in matches if match])


def from_source_map(path: Path) -> tuple[dict[int, SourceLine], int | None]:
    """The lines in npusim's pc_source_map.json, and the load base if all of its sub-cores have the same."""
    lines, bases = {}, set()
    try:
        for kernel in read_side_file(path)["kernels"].values():
            bases.add(program_counter(kernel.get("base")))
            for entry in kernel["entries"].values():
                pc, line = program_counter(entry.get("pc")), whole_number(entry.get("line"))
                if pc is not None and line and entry.get("src_file"):
                    lines[pc] = (str(entry["src_file"]), line, str(entry.get("func") or "") or None)
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{path}: not a source map of npusim: it needs kernels, each with entries") from None
    return lines, bases.pop() if len(bases) == 1 else None


def require_symbolizer(elf: Path) -> None:
    """Refuses, before any work starts, an ELF file that could not be used."""
    if not elf.is_file():
        raise InputError(f"--elf {elf}: no such file")
    _tool("llvm-symbolizer")
    if _is_container(elf):
        _tool("msobjdump")


def from_elf(elf: Path, pcs: Iterable[int], base: int) -> dict[int, SourceLine]:
    inside = [pc for pc in pcs if pc >= base]
    with tempfile.TemporaryDirectory(prefix="npupipe-") as scratch:
        device_elf = _extract(elf, Path(scratch)) if _is_container(elf) else elf
        command = [_tool("llvm-symbolizer"), f"--obj={device_elf}", "--output-style=JSON"]
        answers = _run(command, "".join(f"{pc - base:#x}\n" for pc in inside))
    lines = {}
    for answer in map(json.loads, filter(str.strip, answers.splitlines())):
        if "Error" in answer:
            raise InputError(f"--elf {elf}: {answer['Error']['Message']}")
        frames = [(frame["FileName"], frame["Line"], frame["FunctionName"] or None) for frame in answer["Symbol"]]
        if line := _users_frame(frames):
            lines[int(answer["Address"], 16) + base] = line
    return lines


def _users_frame(frames: Sequence[SourceLine]) -> SourceLine | None:
    known = [frame for frame in frames if frame[1] and frame[0] not in ("", "??")]
    return next((frame for frame in known if not _TOOLKIT_HEADERS.search(frame[0])), known[0] if known else None)


def _is_container(elf: Path) -> bool:
    """A host program or a fat binary, with the device's ELF inside it."""
    with elf.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return True
        file.seek(max(0, elf.stat().st_size - (1 << 20)))  # Section names are near the end.
        tail = file.read()
    return any(b"\0" + name in tail for name in _CONTAINER_SECTIONS)


def _extract(container: Path, folder: Path) -> Path:
    _run([_tool("msobjdump"), "--extract-elf", str(container.absolute()), "--out-dir", str(folder)])
    found = sorted(folder.rglob("*.aicore.o")) or sorted(folder.rglob("*.o"))
    if len(found) != 1:
        raise InputError(
            f"--elf {container}: msobjdump found {len(found)} device ELF files in it; "
            "extract the kernel's with `msobjdump --extract-elf`, and pass that one"
        )
    return found[0]


def _tool(name: str) -> str:
    homes = filter(None, (os.environ.get("ASCEND_TOOLKIT_HOME"), os.environ.get("ASCEND_HOME_PATH")))
    folders = [*os.get_exec_path(), *(str(Path(home, folder)) for home in homes for folder in _TOOL_FOLDERS)]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if path is None:
        raise InputError(f"--elf: this file needs {name}, which is not on PATH or under ASCEND_TOOLKIT_HOME")
    return path


def _run(command: list[str], text: str = "") -> str:
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="replace", timeout=TOOL_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"--elf: {name} did not end within {TOOL_SECONDS} s") from None
    if done.returncode:
        raise InputError(f"--elf: {name} failed: {(done.stderr or done.stdout).strip()[-300:]}")
    return done.stdout
