-- One row is a run whose timeline is drawn: the worst regressions, then each family's run with the most time to win.
-- A saturated pipe is no fault, so a run at the chip's limit comes last however long its main pipe idles.
WITH findings AS (
    SELECT DISTINCT ON (run_id) run_id, title AS finding, evidence, advice, if(severity = 'fault', gain_share, 0) AS gain
    FROM diagnoses
    WHERE sweep = $sweep
    ORDER BY run_id, rank
)
SELECT
    sweep, run_id, coalesce(case_id, short_origin) AS case_id, variant, total_us, runs.total_ticks, clock_mhz,
    critical_core, critical_subcore, skips_ahead,
    total_us * coalesce(gain, 0) AS gain_us, list_position($regressed::VARCHAR[], run_id) AS regression,
    finding, evidence, advice
FROM runs
LEFT JOIN run_paths USING (sweep, run_id)
JOIN run_metrics USING (sweep, run_id)
LEFT JOIN findings USING (run_id)
WHERE sweep = $sweep AND events_stored AND (regression IS NOT NULL OR run_id IN (SELECT run_id FROM shown_runs))
ORDER BY
    regression, gain_us = 0, row_number() OVER (PARTITION BY family ORDER BY gain_us DESC, total_us DESC, run_id),
    gain_us DESC, total_us DESC, run_id
LIMIT $timelines
