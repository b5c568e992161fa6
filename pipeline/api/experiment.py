from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.calibration.design.experiment import Experiment


@command
def experiment(
    cases: options.Cases = None,
    *,
    budget: Annotated[int, Option("How many runs to choose.", "N", min=1, max=1000)] = 50,
    out: Annotated[Path, Option("The folder to write to.", "DIR", flags=("-o", "--out"))],
    stock_only: Annotated[bool, Option("Only the stock operator, so that no kernel has to be built.")] = False,
    device: options.Device = None,
    params: options.Params = "default",
    overrides: options.Overrides = None,
) -> "Experiment":
    """Writes the runs that would teach most. The result has the tables `runs`, `parameters` and `close_calls`."""
    from pipeline.bmm.cases import case_table, named_devices
    from pipeline.calibration.design.experiment import design_experiment

    table = case_table([]) if cases is None else options.cases_from(cases, None, device)
    chips = [device] if device else list(dict.fromkeys(named_devices(table) or []))
    if len(chips) > 1:
        raise InputError(f"an experiment runs on one chip, and the cases name {len(chips)}: add --device")
    machine = options.machine_from(next(iter(chips), None), params, overrides)
    result, folder = design_experiment(table, budget, stock_only, machine)
    folder.write(out)
    return result
