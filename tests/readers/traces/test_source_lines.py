import os
import shutil
import subprocess

import pytest

from pipeline.errors import InputError
from pipeline.readers.traces.source_lines import from_stack, require_symbolizer
from tests.readers.traces import writers

BASE = 0x9000D0D000
SOURCE = "int load(int x) { return x + 1; }\n\nint compute(int x) { return x * 3; }\n"


@pytest.fixture(scope="module")
def kernel_elf(tmp_path_factory):
    """A real ELF file built with -g, and the address of its function `compute`, which is on line 3."""
    if not all(map(shutil.which, ("cc", "nm", "llvm-symbolizer"))):
        pytest.skip("needs a C compiler, nm and llvm-symbolizer")
    folder = tmp_path_factory.mktemp("elf")
    (folder / "kernel.c").write_text(SOURCE)
    subprocess.run(["cc", "-g", "-shared", "-nostdlib", "kernel.c", "-o", "kernel.so"], cwd=folder, check=True)
    symbols = subprocess.run(["nm", "kernel.so"], cwd=folder, check=True, capture_output=True, text=True).stdout
    return folder / "kernel.so", next(int(line.split()[0], 16) for line in symbols.splitlines() if "compute" in line)


def kernel_at(*pcs):
    return [writers.Instruction("AIC", "CUBE", "MMAD", 10, 20, pc) for pc in pcs]


def lines(tables):
    rows = tables["source_lines"].to_pylist()
    return [(row["pc"], row["file"].rpartition("/")[2], row["line"], row["function"]) for row in rows]


def test_an_elf_file_needs_a_known_base(kernel_elf, tmp_path, read):
    elf, address = kernel_elf
    writers.write_dump2trace(tmp_path, kernel_at(BASE + address, BASE - 4, BASE + 0x900000))
    assert lines(read(elf=elf, elf_base=BASE)) == [(BASE + address, "kernel.c", 3, "compute")]
    assert lines(read(elf=elf)) == []


def test_a_record_gives_the_base(kernel_elf, tmp_path, read):
    elf, address = kernel_elf
    writers.write_record(tmp_path, kernel_at(4), info={"object_entry_pc": hex(address - 4)})
    assert lines(read(elf=elf)) == [(4, "kernel.c", 3, "compute")]


def test_the_reports_map_comes_first_and_gives_the_base(kernel_elf, tmp_path, read):
    elf, address = kernel_elf
    writers.write_lite(tmp_path, kernel_at(BASE + 8, BASE + address))
    entries = {"0x8": {"pc": hex(BASE + 8), "src_file": "add.asc", "line": 41, "func": "Add"}, "0xc": {"pc": "0xc"}}
    source_map = {"version": 4, "kernels": {"core0.cube": {"base": hex(BASE), "entries": entries}}}
    writers.write_json(tmp_path / "report" / "pc_source_map.json", source_map)
    assert lines(read(elf=elf)) == [(BASE + 8, "add.asc", 41, "Add"), (BASE + address, "kernel.c", 3, "compute")]


def test_a_container_is_opened_with_msobjdump(kernel_elf, tmp_path, read, monkeypatch):
    elf, address = kernel_elf
    writers.write_dump2trace(tmp_path, kernel_at(address))
    container = tmp_path / "kernel.aicore_binary"
    container.write_bytes(b"fat binary")
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(tmp_path))
    if not shutil.which("msobjdump"):
        with pytest.raises(InputError, match="needs msobjdump"):
            require_symbolizer(container)
    stand_in = tmp_path / "tools" / "msobjdump" / "msobjdump"
    stand_in.parent.mkdir(parents=True)
    stand_in.write_text(f'#!/bin/sh\n[ "$1" = --extract-elf ] && cp "{elf}" "$4/kernel.aicore.o"\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(stand_in.parent), os.environ["PATH"]]))
    assert lines(read(elf=container, elf_base=0)) == [(address, "kernel.c", 3, "compute")]


def test_the_innermost_frame_outside_the_toolkit_is_chosen():
    stack = "/cann/asc/include/mm.h:7\n/cann/kernel_operator_mm_impl.h:9\nC:\\src\\bmm.cpp:41:5\nmain.cpp:3"
    assert from_stack(stack) == ("C:\\src\\bmm.cpp", 41, None)
    assert from_stack("??:0") is None
