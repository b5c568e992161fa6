import typer

from pipeline.cli import options


def recommend(plans: options.Table, format: options.Format = "table", output: options.Output = None) -> None:
    """The best plan for each case, from the model alone, with the range of its speed-up.

    \b
    npupipe recommend --shape 128,8,128,512 --dtype fp16 --top 3
    npupipe recommend cases.csv --deployable -o result_recommend.csv
    npupipe recommend cases.csv --rules rules.json
    npupipe recommend kernel_details.csv --device Ascend910B2
    npupipe recommend config.json --tokens 1,16,64 --tp 8 --ep 8
    """
    from pipeline.analysis.profile_summary import summary_of
    from pipeline.report.text.plans import emit_plans, wants_everything
    from pipeline.report.text.profile_summary import summary_lines

    emit_plans(plans, format, output)
    if summary := summary_of(plans):  # Not among data that a program reads.
        typer.echo("\n".join(["", *summary_lines(summary)]), err=wants_everything(format, output))
