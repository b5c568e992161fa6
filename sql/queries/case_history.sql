-- The pick of each matching case in every sweep, with its change from the sweep before.
-- $case = *
SELECT
    case_id, variant, sweep, complete, plan_branch AS branch,
    concat_ws('x', plan_base_m, plan_base_n, plan_base_k) AS tile, sim_us,
    100 * (sim_us / nullif(lag(sim_us) OVER (PARTITION BY case_key ORDER BY started_at), 0) - 1) AS change_pct
FROM recommendations
JOIN (SELECT sweep, complete, started_at FROM sweeps) USING (sweep)
WHERE is_pick AND (case_id = $case::VARCHAR OR case_id GLOB $case::VARCHAR)
ORDER BY case_id, variant, started_at
