-- Each sweep's cases, failures and mean speed-up over the stock operator, newest first.
WITH picks AS (
    SELECT sweep, count(*) AS cases, sum(sim_us) AS sim_us, exp(avg(ln(nullif(sim_speedup_vs_vendor, 0)))) AS speedup
    FROM recommendations
    WHERE is_pick
    GROUP BY sweep
),
outcomes AS (
    SELECT
        sweep, count(*) AS runs, count(*) FILTER (status = 'failed') AS failed,
        count(*) FILTER (status = 'skipped') AS skipped
    FROM runs
    GROUP BY sweep
)
SELECT
    sweep, kind, complete, strftime(started_at, '%Y-%m-%d %H:%M') AS started_utc, device, cases, runs, failed, skipped,
    sim_us, speedup
FROM sweeps
LEFT JOIN picks USING (sweep)
LEFT JOIN outcomes USING (sweep)
ORDER BY started_at DESC
