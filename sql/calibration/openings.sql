-- One row is a sampled run, with the ticks at which it begins and at which its first load is issued.
SELECT
    run,
    min(start_tick) AS first_tick,
    min(start_tick) FILTER (pipe = 'MTE2' AND kind = 'work') AS first_load_tick
FROM events
JOIN sampled_runs USING (sweep, run_id)
GROUP BY run
