import pytest

from pipeline.bmm.plans import ITER_BATCH, PER_ITEM, STREAMED
from pipeline.bmm.timing.total import time_plans
from pipeline.sim.simulate import simulate
from tests.sim.kernels import kernel, round_machine


@pytest.mark.parametrize(
    ("hold", "batch_b", "more_commands"), [(PER_ITEM, 4, 3), (STREAMED, 4, 2 * 3), (PER_ITEM, 1, 0)]
)
def test_loads_apart_take_a_command_for_each_matrix(hold, batch_b, more_commands):
    """One item of four batches, in one load or in two K chunks, with commands so slow that nothing else shows."""
    case, machine = {"batch_a": 4, "batch_b": batch_b, "m": 16, "n": 16, "k": 32}, round_machine(t_cmd=1000)
    fields = {"branch": ITER_BATCH, "b_l1": 4, "b_l0": 4, "k_l1": 16, "hold_a": hold, "hold_b": hold, "l1_stages": 2}
    together, apart = (kernel(case, (16, 16, 16), apart_b=flag, **fields) for flag in (False, True))
    commands = [time_plans(*plan, machine).dma_cmd_count[0] for plan in (together, apart)]
    ticks = [simulate(*plan, machine, False).total_ticks for plan in (together, apart)]
    assert (commands[1] - commands[0], ticks[1] - ticks[0]) == (more_commands, 1000 * more_commands)
