-- One row is a run: the span of its instructions, which is the window of each of its sub-cores.
SELECT run, min(first_tick) AS origin, max(last_tick) - min(first_tick) AS window_ticks
FROM core_extents
GROUP BY run
