-- The first finding of each run, counted by rule, with the run that has most to gain from it.
SELECT
    rule, severity, count(*) AS runs, 100 * median(gain_share) AS median_gain_pct,
    first(run_id ORDER BY gain_share DESC, run_id) AS worst_run
FROM diagnoses
WHERE sweep = $sweep AND rank = 1
GROUP BY rule, severity
ORDER BY runs DESC, rule
