-- Every plan that was timed for the cases whose name matches $case, where * is any text.
-- $case = *
SELECT
    case_id, variant, run_id, rank, is_pick, is_vendor, plan_branch AS branch,
    concat_ws('x', plan_base_m, plan_base_n, plan_base_k) AS tile, plan_k_l1 AS k_l1, t_total AS model_us, sim_us
FROM recommendations
WHERE sweep = $sweep AND (case_id = $case::VARCHAR OR case_id GLOB $case::VARCHAR)
ORDER BY case_id, variant, sim_us, t_total, run_id
