"""kill -9 at every rename and unlink of the commands that change a lake."""

import os
import shutil
import signal
from itertools import count

import pytest

from tests.lake import scenes


def is_killed(monkeypatch, command, step):
    if not (child := os.fork()):
        steps = count()
        scenes.at_each_step(monkeypatch, lambda: next(steps) == step and os.kill(os.getpid(), signal.SIGKILL))
        try:
            os._exit(scenes.run(command))
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", scenes.CHANGES)
def test_real_kills(npupipe, monkeypatch, caplog, name):
    change = scenes.CHANGES[name]
    scenes.quick(monkeypatch)
    scenes.prepare(change)
    old = scenes.seen()
    shutil.copytree("lake", "start")
    assert scenes.run(change.command) == 0
    new = scenes.seen()
    for step in count():
        shutil.rmtree("lake")
        shutil.copytree("start", "lake")
        if not is_killed(monkeypatch, change.command, step):
            break
        scenes.check_after_kill(change, old, new, caplog)
    assert new != old and step > 3
    print(f"{change.command}: {step} kills")
