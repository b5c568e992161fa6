"""Words the diagnosis of one kernel, in about ten lines."""

import math

from pipeline.analysis.diagnosis import Diagnosis, Row
from pipeline.report.text.tables import printable

_FURTHER_FINDINGS = 2
_PATTERNS = {
    "periodic": "periodic",
    "sporadic": "stalls come at irregular times",
    "stall_free": "the loop never stalls",
    "cold_start_dominant": "the lead-in dominates the idle time",
    "tail_dominant": "the tail dominates the idle time",
    "too_few_repeats": "too few stalls to tell a rhythm",
}


def diagnosis_text(diagnosis: Diagnosis) -> str:
    findings = diagnosis.findings.to_pylist()
    lines = [("Kernel", _kernel(diagnosis.run))]
    if diagnosis.run.get("skips_ahead"):
        lines.append(("Sample", "The run skips ahead. These figures are weighted up from a sample of it."))
    if findings and findings[0]["rule"] == "no_compute":
        lines += [("Verdict", f"No compute: {findings[0]['evidence']}."), ("Why", findings[0]["advice"])]
        return _aligned(lines)
    if diagnosis.bound:
        lines.append(("Verdict", _verdict(diagnosis.bound, findings)))
    if diagnosis.metrics:
        lines.append(("Bubbles", _bubbles(diagnosis.metrics)))
    elif diagnosis.utilizations:
        busiest = ", ".join(f"{row['pipe']} {row['value']:.0%}" for row in diagnosis.utilizations[:4])
        basis = "pipe times" if diagnosis.run["source"] == "silicon" else "the summary"
        lines.append(("Busiest", f"{busiest}. From {basis} alone; a trace would show the bubbles."))
    if diagnosis.periodicity:
        lines.append(("Pattern", _pattern(diagnosis.periodicity)))
    lines += [(f"  {number}.", _key_bubble(row)) for number, row in enumerate(diagnosis.key_bubbles, 1)]
    if not findings:
        lines.append(("Finding", "None: the data is too thin for any rule."))
    for finding in findings[:1]:
        lines += [("Finding", f"{finding['title']}: {finding['evidence']}."), ("Fix", finding["advice"])]
        if finding["gain_share"] is not None:
            gain = f"At most {_rounded_up(finding['gain_share'])} of the run{_time(finding, diagnosis.run)}"
            lines.append(("Gain", f"{gain}, for the same shape and types."))  # Advice to change those can gain more.
    lines += [("Also", _further(finding)) for finding in findings[1 : 1 + _FURTHER_FINDINGS]]
    if len(findings) > 1 + _FURTHER_FINDINGS:
        lines.append(("", f"--format csv lists all {len(findings)} findings."))
    return _aligned(lines)


def _aligned(lines: list[tuple[str, str]]) -> str:
    return "\n".join(f"{label:<9}{printable(text)}" for label, text in lines)


def _kernel(run: Row) -> str:
    name = run["origin"] if run["case_id"] is None else f"{run['case_id']} (run {run['run_id']})"
    if run["case_id"] is not None and run["device"]:
        name += f" on {run['device']}"
    ticks = "" if run["total_ticks"] is None else f": {run['total_ticks']:,} ticks"
    return f"{name}{ticks}" + ("" if run["total_us"] is None else f", {run['total_us']:,.2f} µs")


def _verdict(metrics: Row, findings: list[Row]) -> str:
    pipe, share = metrics["dominant_pipe"], metrics["dominant_util"]
    if any(finding["rule"] == "scalar_back_pressure" for finding in findings):
        return f"Bound by CUBE; {pipe} shows {share:.0%}, but waits for room in its queue."
    if metrics["bound"] == "SCALAR" and any(finding["rule"] == "start_and_drain" for finding in findings):
        return f"Bound by its start-up; SCALAR works {metrics['bound_util']:.0%} of the time, but holds up no loop."
    if metrics["bound"] == "none":
        return f"No one pipe bounds it; the busiest is {pipe}, which works {share:.0%} of the time."
    roofline = metrics.get("roofline_share")
    limit = "" if roofline is None else f" The roofline is {roofline:.1%} of this time."
    return f"Bound by {metrics['bound']}, which works {metrics['bound_util']:.0%} of the time.{limit}"


def _bubbles(metrics: Row) -> str:
    idle = f"{metrics['main_pipe']} idles {metrics['bubble_density']:.0%} of the time"
    if metrics["optimizable_share"] is None:
        return f"{idle}."
    return f"{idle}; {metrics['optimizable_share']:.0%} of that is optimizable."


def _pattern(row: Row) -> str:
    parts = [_PATTERNS[row["pattern"]]]
    if row["period_ticks"] is not None:
        what = "a stall" if row["pattern"] == "periodic" else "a repeat"
        spread = "" if row["phase_spread"] is None else f", spread {row['phase_spread']:.0%}"
        parts.append(f"{what} every {row['period_ticks']:,.0f} ticks, {row['repeats']:,} times{spread}")
    if row["outer_period_ticks"] is not None:
        parts.append(f"an outer loop of {row['outer_period_ticks']:,.0f} ticks")
    return f"Core {row['core']} {row['subcore']}: {'; '.join(parts)}."


def _key_bubble(row: Row) -> str:
    chain = ", which waits for ".join(dict.fromkeys(filter(None, (row["blocked_by"], row["root_pipe"]))))
    cause = f", waiting for {chain} (by {row['evidence']})" if chain and row["evidence"] != "none" else ""
    place = "".join(
        text for part, text in ((row["op"], f" before {row['op']}"), (row["source"], f" [{row['source']}]")) if part
    )
    address = "" if row["pc"] is None else f" at pc {row['pc']:#x}"
    count = f"{row['bubbles']:,} bubbles" if row["bubbles"] > 1 else f"a bubble at tick {row['longest_at_tick']:,}"
    return f"{row['subtype']}: {row['ticks']:,} ticks in {count}{place}{address}{cause}"


def _time(finding: Row, run: Row) -> str:
    if finding["gain_ticks"] is None:
        return ""
    if not run["clock_mhz"]:
        return f" ({finding['gain_ticks']:,} ticks)"
    return f" ({finding['gain_ticks'] / run['clock_mhz']:,.2f} µs)"


def _rounded_up(share: float) -> str:
    return f"{math.ceil(round(100 * share, 6))}%"


def _further(finding: Row) -> str:
    gain = "" if finding["gain_share"] is None else f" (at most {_rounded_up(finding['gain_share'])})"
    return f"{finding['title']}{gain}. {finding['advice']}"
