import ast
import re
import shutil
from functools import cache

import pytest

from pipeline import compile_cache, source_digest
from pipeline.jobs.sweep import setup
from pipeline.resources import config_path, sql_path
from pipeline.source_digest import PACKAGE, without_notes


def statements(text):
    """Every statement's own syntax, by Python's parser, without the docstrings."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()] * (node is not tree)
    return re.sub(r"\s", "", ast.unparse(tree)).replace("\\n", "")


def test_only_notes_are_left_out_of_the_source():
    for path in [path for part in ("hardware", "bmm", "sim") for path in (PACKAGE / part).rglob("*.py")]:
        kept = re.sub(r"(?m)^(class .*:)$(?!\n )", r"\1 pass", without_notes(path))  # It had only a docstring.
        assert statements(kept) == statements(path.read_text(encoding="utf-8")), path
        assert not any(ast.get_docstring(node) for node in ast.walk(ast.parse(kept)) if hasattr(node, "returns")), path


@pytest.mark.parametrize(
    ("name", "text", "kept"),
    [
        ("a.py", '"""It\'s A."""\n\n# "one\nx = "#1"  # it\'s\n', 'x = "#1"\n'),
        ("a.py", 'def f():  # why\n """A.\n\n # B\n """\n g(\n """c"""\n)', 'def f():\n g(\n """c"""\n)\n'),
        ("a.sql", "-- it's\nSELECT '--', 1 -- one\n/* two */\n", "SELECT '--', 1\n"),
        ("a.toml", '# one\na = "#"  # two\n', "{'a': '#'}"),
    ],
)
def test_notes_go_and_strings_stay(tmp_path, name, text, kept):
    (tmp_path / name).write_text(text)
    assert without_notes(tmp_path / name) == kept


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    for part in ("hardware", "bmm", "sim"):
        shutil.copytree(PACKAGE / part, tmp_path / part, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (name for name in compile_cache.COMMON_SOURCE if name.endswith(".py")):
        shutil.copy(PACKAGE / name, tmp_path)
    monkeypatch.setattr(source_digest, "PACKAGE", tmp_path)
    monkeypatch.setattr(source_digest, "_part_digest", cache(source_digest._part_digest.__wrapped__))
    return tmp_path


def test_only_an_edit_of_code_changes_the_cache_folder(package_copy):
    costs, before = package_copy / "hardware/costs.py", compile_cache.cache_folder("sim")
    for added, is_same in (("\n# A remark.\n", True), ("FASTER = True\n", False)):
        costs.write_text(costs.read_text().replace('"""The cost', '"""What it costs') + added)
        source_digest._part_digest.cache_clear()
        assert (compile_cache.cache_folder("sim") == before) == is_same


def test_a_sweep_resumes_after_comments_have_changed(npupipe, package_copy, tmp_path, monkeypatch):
    shutil.copytree(sql_path(""), tmp_path / "sql")
    shutil.copytree(config_path(""), tmp_path / "configs")
    monkeypatch.setattr(setup, "sql_path", lambda name: tmp_path / "sql" / name)
    monkeypatch.setattr(setup, "config_path", lambda name: tmp_path / "configs" / name)
    (tmp_path / "cases.csv").write_text("m,n,k\n64,64,64\n")
    sweep = ("sweep", "cases.csv", "--name", "night", "--workers", 1)
    assert npupipe(*sweep).code == 0
    for pattern, mark in (("*.py", "#"), ("*.sql", "--"), ("*.toml", "#")):
        for path in tmp_path.rglob(pattern):
            path.write_text(f"{mark} It's a remark.\n{path.read_text()}")
    source_digest._part_digest.cache_clear()
    assert npupipe(*sweep).code == 0
    with (tmp_path / "sql/intervals/gaps.sql").open("a") as file:
        file.write("LIMIT 1")
    assert "analysis version" in npupipe(*sweep).err
