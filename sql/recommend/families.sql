-- One row is a shape family under one variant: the branch that wins most often, and the gain over the stock operator.
-- A speed-up is measured or simulated where both plans were, and else modelled. Means are geometric.
WITH picks AS (
    SELECT
        family,
        variant,
        position,
        plan_branch,
        coalesce(timed_us, sim_us, t_total) AS pick_us,
        coalesce(vendor_timed_us / timed_us, sim_speedup_vs_vendor, speedup_vs_vendor) AS speedup,
        if(vendor_timed_us IS NULL, coalesce(sim_speedup_low, speedup_low), speedup) AS low,
        if(vendor_timed_us IS NULL, coalesce(sim_speedup_high, speedup_high), speedup) AS high
    FROM recommendations
    JOIN listing USING (case_key)
    WHERE is_pick
),

wins AS (
    SELECT *, count(*) OVER (PARTITION BY family, variant, plan_branch) AS branch_wins FROM picks
)

SELECT
    family,
    variant,
    count(*) AS cases,
    first(plan_branch ORDER BY branch_wins DESC, plan_branch) AS usual_branch,
    geomean(nullif(pick_us, 0)) AS mean_us,
    count(*) FILTER (speedup >= 1.05) AS "cases_5%_faster",
    count(*) FILTER (low > 1) AS sure_gains,  -- Even the low end of the range is a gain.
    geomean(nullif(speedup, 0)) AS mean_speedup,
    format('{:.2f}-{:.2f}', geomean(nullif(low, 0)), geomean(nullif(high, 0))) AS "range",
    max(speedup) AS best_speedup
FROM wins
GROUP BY family, variant
ORDER BY min(position)
