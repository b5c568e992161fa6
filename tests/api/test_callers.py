"""The jobs start real worker processes from the places where people call Python."""

import subprocess
import sys

from tests.readers.traces import writers

# No main guard, so a worker that ran the script again would add a line to `started`.
SCRIPT = """
import asyncio, os
import pipeline

with open("started", "a") as file:
    file.write("once\\n")
os.environ["OMP_NUM_THREADS"] = "3"
environment = dict(os.environ)
swept = pipeline.sweep([{"m": 64, "n": 64, "k": 128}], top=1, workers=2)

async def notebook_cell():
    return pipeline.ingest("trace", workers=1), pipeline.analyze(name=swept.name, workers=1)

ingested, analysed = asyncio.run(notebook_cell())
assert environment == dict(os.environ)
import pyarrow
assert pyarrow.cpu_count() == 3
print(swept.picks["status"][0], ingested.inputs["status"][0], analysed["events"][0].as_py() > 0)
"""


def test_a_script_with_no_main_guard_and_a_running_event_loop(tmp_path):
    writers.write_npusim(tmp_path / "trace", list(writers.cube_kernel()))
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.stdout, done.stderr) == ("ok ok True\n", "")
    assert (tmp_path / "started").read_text() == "once\n"
