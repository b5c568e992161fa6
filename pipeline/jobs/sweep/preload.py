"""Imported by the process that a sweep's local workers are forked from: it loads the simulator once for them all."""

from contextlib import suppress

from pipeline.compile_cache import is_compiled
from pipeline.jobs.sweep import task  # noqa: F401
from pipeline.sim.simulate import warm_up

with suppress(Exception):  # A worker would meet it again, and could report it.
    if is_compiled(warm_up):
        warm_up()
