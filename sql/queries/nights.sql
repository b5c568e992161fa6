-- Each sweep's cases, failures and mean speed-up of the fastest plans over the stock operator's, newest first.
-- Its range is as wide as that of the picks.
WITH cases AS (
    SELECT
        sweep, case_key, count(*) AS runs, count_if(status = 'failed') AS failed, count_if(status = 'skipped') AS skipped,
        min(total_us) FILTER (is_vendor) / nullif(min(total_us), 0) AS speedup
    FROM runs
    GROUP BY sweep, case_key
),
totals AS (
    SELECT
        sweep, count(case_key) AS cases, sum(runs)::BIGINT AS runs, sum(failed)::BIGINT AS failed,
        sum(skipped)::BIGINT AS skipped, exp(avg(ln(nullif(speedup, 0)))) AS speedup
    FROM cases
    GROUP BY sweep
),
ranges AS (
    SELECT
        sweep, geomean(nullif(speedup_low / speedup_vs_vendor, 0)) AS down,
        geomean(nullif(speedup_high / speedup_vs_vendor, 0)) AS up
    FROM recommendations
    WHERE is_pick AND sim_speedup_vs_vendor > 0 AND speedup_vs_vendor > 0
    GROUP BY sweep
)
SELECT
    sweep, kind, complete, strftime(started_at, '%Y-%m-%d %H:%M') AS started_utc, device, cases, runs, failed, skipped,
    speedup, speedup * down AS low, speedup * up AS high
FROM sweeps
LEFT JOIN totals USING (sweep)
LEFT JOIN ranges USING (sweep)
ORDER BY started_at DESC
