-- One row is a sweep that shares timed cases with this one. Only those count, so a change of cases moves no line.
-- An ingested run with no case, and so no dtype, is left out: an equal path does not prove that it is the same kernel.
WITH timed AS (SELECT sweep, item, device, time_us FROM timings WHERE NOT is_own AND time_us > 0 AND dtype_a IS NOT NULL),
ratios AS (
    SELECT timed.sweep, timed.time_us / tonight.time_us AS ratio
    FROM timed
    JOIN (FROM timed WHERE sweep = $sweep) AS tonight USING (item, device)
)
SELECT
    sweep, strftime(started_at, '%Y-%m-%d %H:%M') AS started, complete, count(*) AS cases,
    100 * (exp(avg(ln(ratio))) - 1) AS mean_pct,
    100 * (quantile_cont(ratio, 0.05) - 1) AS low_pct,
    100 * (quantile_cont(ratio, 0.95) - 1) AS high_pct
FROM ratios
JOIN sweeps USING (sweep)
GROUP BY sweep, started_at, complete
ORDER BY started_at
