from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pipeline.api import options
from pipeline.api.command import Option, command
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.hardware.machine import Machine


@command
def recommend(
    cases: options.CasesOrModel = None,
    *,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    trans_a: options.TransA = False,
    trans_b: options.TransB = False,
    bias: options.Bias = False,
    tokens: options.Tokens = None,
    tp: options.TensorParallel = None,
    ep: options.ExpertParallel = None,
    phase: options.Phase = None,
    branch: options.Branch = None,
    top: options.Top = 1,
    deployable: options.Deployable = False,
    rules: Annotated[
        Path | None, Option("Take the plans from this JSON of `dispatch`, with no search.", "FILE")
    ] = None,
    tiling_only: Annotated[bool, Option("Compare with the stock operator's tiling step, not its public API.")] = False,
    device: options.Device = None,
    params: options.Params = "default",
    overrides: options.Overrides = None,
    **columns: object,
) -> options.Table:
    """The `top` best plans for each case. With `shape`, any other case column may be a keyword."""
    from pipeline.analysis.profile_advice import with_savings
    from pipeline.analysis.profile_groups import with_likely_groups, with_routing_doubt, without_matched_errors
    from pipeline.analysis.profile_summary import with_summary
    from pipeline.bmm.tables import results
    from pipeline.readers.cases.read import is_profile
    from pipeline.readers.timings.coverage import left_out_of

    def plans_for(rows: options.Table, machine: "Machine") -> options.Table:
        if ruled:
            return recommend_by(ruled, rows, machine, not tiling_only)
        return results.recommend(rows, machine, top, branch, through_api=not tiling_only, deployable=deployable)

    ruled = None
    if rules:
        from pipeline.deploy.dispatch.rules import read_rules, recommend_by

        ruled = read_rules(rules)
        if top > 1 or branch:
            raise InputError("--rules gives one plan for a case, so it takes neither --top nor --branch")
        if deployable and not ruled.limits.get("deployable"):
            raise InputError(f"{rules}: these rules were not learnt with --deployable")

    def machine_for(sku: str | None) -> "Machine":
        return options.machine_from(sku or (ruled.device if ruled else None), params, overrides)

    columns |= {"dtype": dtype, "trans_a": trans_a, "trans_b": trans_b, "bias": bias}
    if any(setting is not None for setting in (tokens, tp, ep, phase)):
        table = options.model_from(cases, tokens, tp=tp, ep=ep, phase=phase, shape=shape, **columns)
    else:
        table = options.cases_from(cases, shape, device or (ruled.device if ruled else None), **columns)
    if not is_profile(table):
        return results.for_each_device(table, device, machine_for, plans_for).drop_columns("case_row")
    machine = machine_for(device)
    result = with_routing_doubt(plans_for(with_likely_groups(table, machine), machine), machine)
    return with_summary(without_matched_errors(with_savings(result)), left_out_of(table)).drop_columns("case_row")
