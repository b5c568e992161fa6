from pipeline.cli import options


def evaluate(scores: options.Table, format: options.Format = "table", output: options.Output = None) -> None:
    """Scores your own plans, term by term, beside the best one.

    \b
    npupipe evaluate my_plans.csv
    npupipe evaluate result_recommend.csv --params theory -o scored.csv
    """
    from pipeline.report.text.plans import emit_evaluation

    emit_evaluation(scores, format, output)
