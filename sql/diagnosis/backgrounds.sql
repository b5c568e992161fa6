-- One row is a run, with what its chip, its plan and its summary tell the rules, whether or not it has events.
WITH plans AS (
    FROM run_plans
    LEFT JOIN (SELECT dtype_name AS dtype_a, element_bytes AS a_size FROM element_sizes) USING (dtype_a)
    LEFT JOIN (SELECT dtype_name AS dtype_b, element_bytes AS b_size FROM element_sizes) USING (dtype_b)
    LEFT JOIN (SELECT dtype_name AS dtype_c, element_bytes AS c_size FROM element_sizes) USING (dtype_c)
)
SELECT
    *,
    batch_a * m * k * a_size AS a_bytes,
    -- What the plan leaves to try. NULL, without a plan, keeps the advice.
    greatest(a_size, b_size) > 1 AS can_narrow_inputs,
    plan_m_cnt > 1 AND plan_n_cnt > 1 AND plan_swizzle_w <= 1 AS can_slide_window,
    plan_resident = 'none' AND plan_tail_wave_num > 1 AND plan_m_cnt * plan_n_cnt > 1
        AND 2 * least(a_bytes, batch_b * n * k * b_size) <= l1_size AS can_hold_operand
FROM run_settings
LEFT JOIN (
    SELECT run, load_path_util, gm_share, active_cores AS summary_cores, imbalance_ratio AS summary_imbalance
    FROM summary_metrics
) USING (run)
LEFT JOIN plans USING (run)
