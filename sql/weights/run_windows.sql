-- One row is a run, with the length of all of it.
SELECT run, origin, coalesce(whole_ticks, window_ticks) AS window_ticks
FROM run_windows
LEFT JOIN (SELECT run, max(whole_end_tick) AS whole_ticks FROM stretches GROUP BY run) USING (run)
