from pipeline.cli import options


def verify(plans: options.Table, format: options.Format = "table", output: options.Output = None) -> None:
    """Replays plans on numbers and checks the result: your own, or else the recommended ones.

    \b
    npupipe verify --shape 4,128,128,16384 --top 3
    npupipe verify my_plans.csv
    """
    import pyarrow as pa

    from pipeline.report.output import emit
    from pipeline.report.text.plans import plan_outline, wants_everything
    from pipeline.sim.replay.verification import FAILED, PASSED, SKIPPED, VERDICTS

    view = {name: plans[name] for name in ("case_id", "rank", "is_vendor")} | plan_outline(plans)
    view |= {name: plans[name] for name in VERDICTS.names}
    emit(plans if wants_everything(format, output) else pa.table(view), format, output)
    statuses = plans["status"].to_pylist()
    options.log.info(", ".join(f"{statuses.count(status)} {status}" for status in (PASSED, FAILED, SKIPPED)))
    options.exit_if_failed(FAILED in statuses)
