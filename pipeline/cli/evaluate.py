from typing import Any

from pipeline.api import evaluate as api
from pipeline.cli import options


@options.prints(api.evaluate)
def evaluate(
    scores: Any, format: options.FormatOption = options.Format.table, output: options.OutputOption = None
) -> None:
    """Scores your own plans, term by term, beside the best one.

    \b
    npupipe evaluate my_plans.csv
    npupipe evaluate result_recommend.csv --params theory -o scored.csv
    """
    from pipeline.report.text.plans import emit_evaluation

    emit_evaluation(scores, format, output)
