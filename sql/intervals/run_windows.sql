-- One row is a run: the span of its instructions, which is the window of each of its sub-cores.
SELECT run, min(start_tick) AS origin, max(end_tick) - min(start_tick) AS window_ticks
FROM event_times
WHERE kind <> $MARK
GROUP BY run
