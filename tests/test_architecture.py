"""Imports point down."""

import ast
import re
from pathlib import Path

import pipeline

PACKAGE = Path(pipeline.__file__).parent
LEVELS = {"hardware": 1, "bmm": 2, "lake": 3, "readers": 3, "sim": 3, "analysis": 4}
LEVELS |= {"calibration": 5, "deploy": 5, "jobs": 5, "report": 5}
LEVELS |= {"api": 6, "__init__": 7, "cli": 7, "__main__": 8}  # Any other top-level module is level 0.


def imports():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, layer, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, layer, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_point_down():
    def allowed(layer, name):
        target = name.split(".")[1]
        ours, theirs = LEVELS.get(layer, 0), LEVELS.get(target, 0)
        if ours == theirs == 3:
            return target == layer or name.startswith("pipeline.lake.tables.")
        return ours >= theirs

    upward = [
        (path, name) for path, layer, name in imports() if name.startswith("pipeline.") and not allowed(layer, name)
    ]
    assert upward == []


def test_only_jobs_know_dask():
    users = {layer for _, layer, name in imports() if name.split(".")[0] in ("dask", "distributed")}
    assert users == {"jobs"}


def test_every_package_is_in_the_wheel():
    listed = (PACKAGE.parent / "pyproject.toml").read_text(encoding="utf-8")
    packages = [".".join(path.parent.relative_to(PACKAGE.parent).parts) for path in PACKAGE.rglob("__init__.py")]
    assert [package for package in packages if f'"{package}",' not in listed] == []


def test_files_are_written_through_the_guard():
    """Only the lake and the jobs, which write inside it, and temporary files do without `replacing`."""
    writes = re.compile(
        r"""\.write_(text|bytes)\(|(?<!fd)open\((\w+, )?["'][wa]|shutil\.(copy|move|rmtree)|\.unlink\("""
    )
    sources = {path.relative_to(PACKAGE): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
    writers = [
        path for path, text in sources.items() if writes.search(text) and not re.search("replacing|tempfile", text)
    ]
    assert [path for path in writers if path.parts[0] not in ("lake", "jobs", "compile_cache.py")] == []
