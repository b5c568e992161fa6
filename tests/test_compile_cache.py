import itertools
import os
import sys
import time
from types import SimpleNamespace

import pytest

import pipeline
from pipeline import compile_cache, jit
from pipeline.bmm.sampling import random_cases
from pipeline.compile_cache import cached, mark_as_used


def folder_of(root, layer, number, *files, days_old=0):
    folder = root / f"{layer}-{number:016x}"
    folder.mkdir()
    for name in ("entry.code", "older.nbi", *files):
        (folder / name).touch()
        os.utime(folder / name, (time.time() - days_old * 86_400,) * 2)
    return folder


def test_new_code_removes_the_cache_of_the_old(tmp_path):
    old, simulator = folder_of(tmp_path, "bmm", 1), folder_of(tmp_path, "sim", 1)
    shared = folder_of(tmp_path, "bmm", 2, "another_install.user")
    mark_as_used(simulator)
    mark_as_used(shared)
    mark_as_used(old)
    mark_as_used(new := folder_of(tmp_path, "bmm", 3))
    assert set(tmp_path.iterdir()) == {simulator, shared, new}
    assert [path.name for path in shared.glob("*.user")] == ["another_install.user"]


def test_a_cache_goes_after_a_month_without_use_and_other_files_stay(tmp_path):
    folder_of(tmp_path, "sim", 1, "gone_install.user", days_old=31)
    folder_of(tmp_path, "bmm", 1, "precompiled", days_old=31)
    recent = folder_of(tmp_path, "bmm", 2, days_old=29)
    noted = folder_of(tmp_path, "bmm", 3, "notes.txt", days_old=31)
    foreign = folder_of(tmp_path, "other", 1, days_old=31)
    mark_as_used(new := folder_of(tmp_path, "bmm", 4))
    assert set(tmp_path.iterdir()) == {recent, noted, foreign, new}
    assert [path.name for path in noted.iterdir()] == ["notes.txt"] and len(list(foreign.iterdir())) == 2


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_small_first_job_does_not_wait_for_the_compiler(tmp_path, monkeypatch, is_writable):
    many, started = random_cases(300, 3), []
    cases = many[: jit.MANY_CASES + 2]
    with_compiled_code = pipeline.recommend(many)[: len(cases)]
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "_compiled", {})
    monkeypatch.setattr(compile_cache, "_unfinished", [])
    monkeypatch.setattr(compile_cache, "can_cache", lambda layer: is_writable)
    monkeypatch.setattr(
        compile_cache, "_start", lambda warm_up, **_: started.append(warm_up) or SimpleNamespace(wait=int)
    )
    assert pipeline.recommend(cases) == with_compiled_code and jit._compiled == {}
    assert len(started) == 2 * is_writable and not jit.is_many(len(cases), jit.MANY_CASES)
    for warm_up in started:
        compile_cache._done_file(warm_up).parent.mkdir(exist_ok=True)
        compile_cache._done_file(warm_up).touch()
    assert jit.is_many(len(cases), jit.MANY_CASES) == is_writable


def compile_nothing():
    pass


def test_code_is_compiled_once_for_each_key_and_again_if_its_file_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    count = itertools.count(1)
    assert [cached(random_cases, key, count.__next__) for key in "aba"] == [1, 2, 1]
    for path in tmp_path.rglob("*.code"):
        path.write_bytes(path.read_bytes()[:-3])
    assert [cached(random_cases, key, count.__next__) for key in "aa"] == [3, 3]


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    count = itertools.count(1)
    assert [cached(random_cases, "a", count.__next__) for _ in range(2)] == [1, 2]


def test_a_callers_module_path_may_hold_path_objects(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])
    monkeypatch.setattr(compile_cache, "Popen", lambda command, env, **_: env["PYTHONPATH"])
    assert compile_cache._start(compile_nothing).endswith(f"{os.pathsep}{tmp_path}")
