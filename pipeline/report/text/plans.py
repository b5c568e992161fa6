"""Recommendations and scored plans: a short view for people, and every column for programs."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.report.output import emit

# The three main stages, then the terms that add up to the total.
_TERMS = ("t_mte2", "t_mmad", "t_fixpipe", "t_launch", "t_fill", "t_steady", "t_stall", "t_drain", "t_total")


def emit_plans(result: pa.Table, format: str, output: Path | None) -> None:
    if wants_everything(format, output):
        emit(result, format, output)
        return
    view = {"case_id": result["case_id"]}
    if "saving_us" in result.column_names:
        view |= {name: result[name] for name in ("calls", "measured_us")}
        view |= {"stock_error_pct": pc.round(result["stock_error_pct"]), "saving_us": result["saving_us"]}
        view["saving_range"] = range_text(result["saving_low_us"], result["saving_high_us"])
    elif "calls" in result.column_names:
        view["calls"] = result["calls"]
    if pc.max(result["rank"]).as_py() != 1:
        view["rank"] = result["rank"]
    if "dispatch_rule" in result.column_names:
        view["rule"] = result["dispatch_rule"]
    view |= plan_outline(result)
    view |= {"t_total": result["t_total"], "stock": stock_name(result), "stock_t": result["vendor_t_total"]}
    view |= {"speedup": result["speedup_vs_vendor"], "range": range_text(result["speedup_low"], result["speedup_high"])}
    view |= {"advice": _remarks(result, _doubts_and_alternatives(result))}
    emit(pa.table(view), format)


def emit_evaluation(result: pa.Table, format: str, output: Path | None) -> None:
    """For people, each plan has a second row with the best plan's terms under its own."""
    if wants_everything(format, output):
        emit(result, format, output)
        return

    def side(label: str, plan: str, time: str, advice: pa.Array) -> pa.Table:
        columns = {"case_id": result["case_id"], "plan": pa.repeat(label, len(result))}
        columns |= {"branch": result[f"{plan}branch"], "cores": result[f"{plan}used_core_num"]}
        columns |= {"tile": _tile(result, plan), "k_l1": result[f"{plan}k_l1"]}
        columns |= {term: result[time + term] for term in _TERMS}
        if "error_pct" in result.column_names and result["error_pct"].null_count < len(result):
            is_timed = pc.and_(result["error_pct"].is_valid(), label == "yours")
            columns |= {name: pc.if_else(is_timed, result[name], None) for name in ("measured_us", "error_pct")}
        return pa.table(columns | {"advice": advice})

    both = pa.concat_tables(
        [side("yours", "plan_", "", _remarks(result)), side("best", "best_", "best_", pa.repeat("", len(result)))]
    )
    emit(both.take([row + half for row in range(len(result)) for half in (0, len(result))]), format)


def plan_outline(result: pa.Table) -> dict[str, pa.ChunkedArray]:
    """The few columns that tell one plan from another."""
    return {
        "branch": pc.utf8_rtrim_whitespace(
            pc.binary_join_element_wise(result["plan_branch"], result["plan_l1_form"], " ", null_handling="replace")
        ),
        "cores": result["plan_used_core_num"],
        "b_l1": result["plan_b_l1"],
        "tile": _tile(result, "plan_"),
        "k_l1": result["plan_k_l1"],
        "tail": result["plan_tail_strategy"],
    }


def stock_name(result: pa.Table) -> pa.ChunkedArray:
    return pc.if_else(
        result["vendor_stand_in"],
        pc.binary_join_element_wise(result["vendor_strategy"], "(stand-in)", " "),
        result["vendor_strategy"],
    )


def range_text(low: pa.ChunkedArray, high: pa.ChunkedArray) -> pa.Array:
    """Such as 1.21-1.80. Empty where there is no doubt, as for the stock plan itself."""
    ends = zip(low.to_pylist(), high.to_pylist(), strict=True)
    return pa.array(["" if one == other else f"{one:.2f}-{other:.2f}" for one, other in ends], pa.string())


def wants_everything(format: str, output: Path | None) -> bool:
    return output is not None or format in ("csv", "json")


def _tile(result: pa.Table, prefix: str) -> pa.ChunkedArray:
    sides = [result[f"{prefix}base_{side}"].cast(pa.string()) for side in "mnk"]
    return pc.binary_join_element_wise(*sides, "x")


def _doubts_and_alternatives(result: pa.Table) -> list[str]:
    names = ("plan_note", "deployable_t_total", "rival_branch", "branch_margin_pct", "rests_on")
    texts = []
    for note, deployable, rival, margin, parameter in zip(*(result[name].to_pylist() for name in names), strict=True):
        parts = [f"the best deployable plan takes {deployable:.2f} µs"] if note and deployable is not None else []
        parts += [] if margin is None else [f"{rival} takes {abs(margin):.1f}% {'less' if margin < 0 else 'longer'}"]
        texts.append("; ".join(parts + [f"the range rests most on {parameter}"] * bool(parameter)))
    return texts


def _remarks(result: pa.Table, *more: list[str]) -> pa.Array:
    names = ("violations", "not_followed", "advice", "assumptions", "plan_note")
    parts = [result[name].to_pylist() for name in names if name in result.column_names] + list(more)
    if "transposes_assumed" in result.column_names:
        # The flag is text where a profile's result was read back.
        parts.append(["transposes assumed" * (str(flag).lower() == "true") for flag in result["transposes_assumed"]])
    return pa.array(["; ".join(filter(None, row)) for row in zip(*parts, strict=True)], pa.string())
