from pathlib import Path

from pipeline.cli import options

_TIMES = {"exported_t": "t_total", "speedup": "speedup_vs_vendor"}
SLOWER = 0.99


def export(plans: options.Table, out: Path, format: options.Format = "table") -> None:
    """Writes plans in the form that their target takes, and times what was really written.

    \b
    npupipe export plans.csv --to tiling -o out     the 950 operator's key and fields
    npupipe export plans.csv --to catlass -o out    CATLASS's template arguments
    npupipe export plans.csv --to kernel -o out     PTO kernels, and a script that times them
    npupipe export cases.csv --to bank -o out --device Ascend910B2
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from pipeline.report.output import emit
    from pipeline.report.text.plans import plan_outline, range_text, wants_everything

    done = plans["exported"]
    view = {"case_id": plans["case_id"], "entry": plans["export_entry"]} | plan_outline(plans)
    view |= {"requested_t": plans["requested_t_total"]}
    view |= {name: pc.if_else(done, plans[column], None) for name, column in _TIMES.items()}
    view |= {"range": pc.if_else(done, range_text(plans["speedup_low"], plans["speedup_high"]), None)}
    view |= {name: plans[name] for name in ("not_expressed", "not_exported")}
    emit(plans if wants_everything(format, None) else pa.table(view), format)
    count, slower = pc.sum(done).as_py(), pc.sum(pc.less(view["speedup"], SLOWER), min_count=0).as_py()
    options.log.info("Exported %d of %d plans to %s", count, len(plans), out)
    if slower:
        options.log.warning(
            "Slower than the stock plan, by the model: %d. A row with no plan gets one that suits the target.", slower
        )
    options.exit_if_failed(count < len(plans))
