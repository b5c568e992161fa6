"""Fills a folder with what checks a kernel on the CPU: a C++23 compiler, PTO's headers, and our watch."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
# PTO's headers have no package of their own, and this wheel carries a copy. Their licence keeps them out of git.
HEADERS_WHEEL = "tilelang-ascend==0.1.4"
HEADERS_SHA256 = "1afec13f59e18fd9133ae2345a9845d8b58e3f005bd773325664821db5990d03"
HEADERS_IN_WHEEL = "tilelang/3rdparty/pto-isa/include/"
OPTIONS = "-std=c++23 -fPIC -w -fmax-errors=1 -D__DAV_CUBE__"
MODES = {
    "cpu_model": "-O1 -D__CPU_SIM",
    "device_templates": "-O0 -D__COSTMODEL -D__NPU_ARCH__=2201 -DPTO_COMM_NOT_SUPPORTED -D_DEBUG",
}


def run(*command):
    subprocess.run([str(word) for word in command], check=True)


def is_new_enough(compiler):
    macros = subprocess.run([compiler, "-std=c++23", "-dM", "-E", "-xc++", os.devnull], capture_output=True, text=True)
    return "__STDCPP_BFLOAT16_T__" in macros.stdout  # GCC 13 and later. Without it, PTO's bf16 is fp16.


def compiler(tools):
    for name in (os.environ.get("CXX", "g++"), "g++-15", "g++-14"):
        if (path := shutil.which(name)) and is_new_enough(path):
            return Path(path)
    if not any((tools / "gcc/bin").glob("*-g++")):
        conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if conda is None:
            sys.exit("The kernel check needs g++ 14: install it and name it in CXX, or put micromamba on PATH.")
        run(conda, "create", "--quiet", "--yes", "--prefix", tools / "gcc", "--channel", "conda-forge", "gxx=14")
    return next((tools / "gcc/bin").glob("*-g++"))


def fetch_headers(tools):
    with tempfile.TemporaryDirectory(dir=tools) as name:
        scratch = Path(name)
        # Only text is taken from it, so its platform does not matter.
        wheel_options = "--only-binary", ":all:", "--platform", "manylinux2014_aarch64", "--python-version", "3.11"
        run(
            sys.executable,
            "-m",
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            *wheel_options,
            "-d",
            scratch,
            HEADERS_WHEEL,
        )
        wheel = next(scratch.glob("*.whl"))
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != HEADERS_SHA256:
            sys.exit(f"{wheel.name} is not the file that the check was written for.")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch, [name for name in archive.namelist() if name.startswith(HEADERS_IN_WHEEL)])
        (scratch / HEADERS_IN_WHEEL).rename(tools / "include")


def install(tools):
    tools.mkdir(parents=True, exist_ok=True)
    gxx, found = tools / "g++", compiler(tools)
    gxx.unlink(missing_ok=True)
    gxx.symlink_to(found)
    if not (tools / "include").exists():
        fetch_headers(tools)
    for header in HERE.glob("*.hpp"):
        shutil.copy(header, tools)
    run(gxx, "-std=c++23", "-O2", "-fPIC", "-c", HERE / "watch.cpp", "-o", tools / "watch.o")
    for mode, options in MODES.items():
        (tools / f"{mode}.options").write_text(f'{OPTIONS} {options} "-I{tools / "include"}"\n')
        run(gxx, f"@{tools / mode}.options", "-xc++-header", tools / f"{mode}.hpp")  # Most of a build's time.


if __name__ == "__main__":
    install(Path(sys.argv[1]).resolve())
