-- One row is a run whose case and plan are known, with the busy time of each pipe on the core where it is longest.
WITH pipes AS (
    SELECT
        run,
        max(busy_ticks) FILTER (pipe = 'MTE2') AS mte2_ticks,
        max(busy_ticks) FILTER (pipe = 'MTE1') AS mte1_ticks,
        max(busy_ticks) FILTER (pipe = 'CUBE') AS cube_ticks,
        max(busy_ticks) FILTER (pipe = 'FIXP') AS fixp_ticks
    FROM pipe_metrics
    JOIN chosen_runs USING (sweep, run_id)
    WHERE subcore = 'AIC'
    GROUP BY run
)
SELECT
    run_plans.* EXCLUDE (sweep, run_id), family, backend AS method,
    CASE WHEN events_stored IS NOT false THEN run END AS run, is_stock,
    total_ticks / clock_mhz AS measured_us,
    mte2_ticks / clock_mhz AS mte2_us,
    mte1_ticks / clock_mhz AS mte1_us,
    cube_ticks / clock_mhz AS mac_us,
    fixp_ticks / clock_mhz AS fixp_us
FROM chosen_runs
JOIN run_plans USING (sweep, run_id)
LEFT JOIN pipes USING (run)
WHERE feasible AND total_ticks > 0
ORDER BY run
