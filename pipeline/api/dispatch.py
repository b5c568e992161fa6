from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.given_table import GivenTable

if TYPE_CHECKING:
    from pipeline.deploy.dispatch.judging import Dispatch


@command
def dispatch(
    cases: Annotated[str | GivenTable, Option("A case file, a profile, a sweep file, or the name of a stored sweep.")],
    *,
    max_rules: Annotated[int, Option("The most rules to learn.", "N", min=1, max=256)] = 16,
    out: Annotated[Path | None, Option("For the rules: .json, .csv or .h.", "FILE", flags=("-o", "--out"))] = None,
    deployable: options.Deployable = False,
    device: options.Device = None,
    params: Annotated[str | None, Option("default, datasheet, theory or a parameter file.", "SET")] = None,
    overrides: options.Overrides = None,
    lake: options.Lake = options.DEFAULT_LAKE,
) -> "Dispatch":
    """Learns rules from shapes to plans. The result has the tables `rules` and `kept`, judged on held-out shapes."""
    from pipeline.deploy.dispatch.files import check_name, write_rules
    from pipeline.deploy.dispatch.judging import learn_and_judge
    from pipeline.deploy.dispatch.sources import Request, read_workload

    if out:
        check_name(out)
    work, basis = read_workload(cases, Request(device, params, options.parameter_values(overrides), deployable, lake))
    rules, result = learn_and_judge(work, max_rules, basis)
    if out:
        write_rules(rules, out)
    return result
