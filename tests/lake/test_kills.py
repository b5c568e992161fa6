"""A copy of the lake, taken just before a rename or an unlink, is what kill -9 would leave there.

This takes every fifth step. `make bench` takes every one, with real kills.
"""

import shutil
from pathlib import Path

import pyarrow.dataset as ds
import pytest

from tests.lake import scenes


def table_files():
    """What other tools read."""
    return {folder.name: ds.dataset(folder).count_rows() for folder in Path("lake").glob("[a-z]*/")}


@pytest.mark.parametrize("name", scenes.CHANGES)
def test_a_kill_leaves_the_old_or_the_new_and_the_same_command_finishes(npupipe, monkeypatch, caplog, name):
    change, copies = scenes.CHANGES[name], {}
    scenes.quick(monkeypatch)
    scenes.prepare(change)
    old = scenes.seen()

    def copy():
        # What is staged is never read again, so steps that differ only in that are one.
        files = frozenset(
            (path, path.stat().st_ino)
            for path in Path("lake").rglob("*")
            if path.is_file() and "_staging" not in path.parts
        )
        if files not in copies:
            copies[files] = len(copies) % 5 == 2 and shutil.copytree("lake", f"step{len(copies)}")

    with monkeypatch.context() as patch:
        scenes.at_each_step(patch, copy)
        assert scenes.run(change.command) == 0
    new, files = scenes.seen(), table_files()
    assert new != old
    outcomes = []
    for folder in filter(None, copies.values()):
        shutil.rmtree("lake")
        Path(folder).rename("lake")
        outcomes.append(scenes.check_after_kill(change, old, new, caplog))
        assert table_files() == files
    assert outcomes == sorted(outcomes)
    assert outcomes[-1]
