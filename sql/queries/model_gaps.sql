-- The plans on which the model and the simulator differ most.
-- $limit = 20
SELECT
    case_id, variant, run_id, plan_branch AS branch, bottleneck, t_total AS model_us, sim_us,
    100 * (t_total / sim_us - 1) AS gap_pct
FROM recommendations
WHERE sweep = $sweep AND sim_us > 0
ORDER BY abs(gap_pct) DESC, run_id
LIMIT $limit
