from pipeline.cli import options


def analyze(batches: options.Table) -> None:
    """Work out metrics, bubbles, periodicity and findings again from stored events.

    \b
    npupipe analyze
    npupipe analyze --name nightly-2027-01-02 --thresholds strict.toml
    """
    runs, events = (f"{sum(batches[name].to_pylist()):,}" for name in ("runs", "events"))
    options.log.info("%s: analysed runs: %s; events: %s.", batches["sweep"][0], runs, events)
    options.exit_if_failed(any(batches["error"].to_pylist()))
