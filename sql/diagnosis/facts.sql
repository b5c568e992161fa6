-- One row is a run, with all that the rules of configs/diagnosis_rules.toml may read. Figures come from the events
-- where there are any, and else from the vendor's summary. NULL is unknown, and no rule fires on it.
WITH measured AS (
    SELECT *, true AS has_events FROM run_metrics
    UNION ALL BY NAME
    SELECT * EXCLUDE (load_path_util, gm_share), false AS has_events FROM summary_metrics ANTI JOIN run_metrics USING (run)
),
-- Planning time grows with the columns that pass through each join, so narrow tables are joined first.
plans AS (
    SELECT *, batch_a * m * k * a_size AS a_bytes
    FROM run_plans
    LEFT JOIN (SELECT dtype_name AS dtype_a, element_bytes AS a_size FROM element_sizes) USING (dtype_a)
    LEFT JOIN (SELECT dtype_name AS dtype_b, element_bytes AS b_size FROM element_sizes) USING (dtype_b)
    LEFT JOIN (SELECT dtype_name AS dtype_c, element_bytes AS c_size FROM element_sizes) USING (dtype_c)
),
context AS (
    FROM run_settings
    LEFT JOIN (
        SELECT run, load_path_util, gm_share, active_cores AS summary_cores, imbalance_ratio AS summary_imbalance
        FROM summary_metrics
    ) USING (run)
    LEFT JOIN (SELECT run, main_work AS timed_main_work, mte1_work, mte2_work, knock_on, retiling_knock_on FROM ceilings) USING (run)
    LEFT JOIN stall_shares USING (run)
    LEFT JOIN plans USING (run)
),
-- A trace often covers only some of the cores that ran; the summary and the plan count them all.
with_context AS (
    SELECT
        *,
        CASE WHEN has_events THEN timed_main_work ELSE main_util END AS main_work,
        coalesce(plan_used_core_num, nullif(summary_cores, 1), CASE WHEN traces_all_cores THEN active_cores END) AS cores_used,
        CASE WHEN has_events AND active_cores < summary_cores THEN summary_imbalance END AS untraced_imbalance,
        has_events OR active_cores > 1 OR active_cores IS NULL AS overlaps_count
    FROM measured
    JOIN context USING (run)
),
-- Without events, a pipe can stall the main one for at most the time in which it works and the main pipe does not.
estimated AS (
    SELECT * REPLACE (
        coalesce(mte2_stall, unshared(mte2_util, main_util, mte2_overlap)) AS mte2_stall,
        coalesce(mte1_stall, unshared(mte1_util, main_util, mte1_overlap)) AS mte1_stall,
        coalesce(fixp_stall, unshared(fixp_util, main_util, fixp_overlap)) AS fixp_stall,
        coalesce(mte3_stall, unshared(mte3_util, main_util, mte3_overlap)) AS mte3_stall,
        coalesce(scalar_stall, unshared(scalar_util, main_util, scalar_overlap)) AS scalar_stall,
        coalesce(icache_stall, ratio(icache_refill_ticks, total_ticks::DOUBLE * active_cores)) AS icache_stall,
        CASE WHEN overlaps_count THEN coalesce(mte2_hidden, hidden(mte2_util, main_util, mte2_overlap)) END AS mte2_hidden,
        CASE WHEN overlaps_count THEN coalesce(mte1_hidden, hidden(mte1_util, main_util, mte1_overlap)) END AS mte1_hidden,
        CASE WHEN overlaps_count THEN coalesce(fixp_hidden, hidden(fixp_util, main_util, fixp_overlap)) END AS fixp_hidden,
        CASE WHEN overlaps_count THEN coalesce(mte3_hidden, hidden(mte3_util, main_util, mte3_overlap)) END AS mte3_hidden,
        CASE WHEN overlaps_count THEN scalar_overlap END AS scalar_overlap,
        CASE WHEN overlaps_count THEN cube_vector_overlap END AS cube_vector_overlap
    )
    FROM with_context
)
SELECT
    *,
    if(has_events, '', 'up to ') AS up_to,  -- For the evidence: without events a stall is only bounded.
    main_pipe = $CUBE AS on_cube,
    main_pipe = $VECTOR AS on_vector,
    cores_used / CASE
        WHEN plan_used_core_num IS NOT NULL AND on_vector THEN chip_vector_cores
        ELSE coalesce(chip_cube_cores, CASE WHEN NOT has_events AND launched_cores IS NULL THEN $summary_cores END)
    END AS core_share,
    has_events AND main_util = 0 AND (on_cube OR mte3_util = 0) AS lacks_compute,
    -- What the plan leaves to try. NULL, without a plan, keeps the advice.
    greatest(a_size, b_size) > 1 AS can_narrow_inputs,
    plan_m_cnt > 1 AND plan_n_cnt > 1 AND plan_swizzle_w <= 1 AS can_slide_window,
    plan_resident = 'none' AND plan_tail_wave_num > 1 AND plan_m_cnt * plan_n_cnt > 1
        AND 2 * least(a_bytes, batch_b * n * k * b_size) <= l1_size AS can_hold_operand,
    mte2_stall + CASE WHEN bound = $MTE2 THEN coalesce(first_load_stall, 0) ELSE 0 END AS load_gain,
    -- The scalar unit only looks busy, because it waits for room in the main pipe's queue.
    NOT has_events AND dominant_pipe = $SCALAR AND load_store_ratio < $spill_ratio AND CASE
        WHEN on_cube THEN main_util >= $busy_cube_util AND scalar_overlap < $scalar_follows_overlap
        ELSE main_util > $vector_bound_util AND scalar_overlap > $scalar_keeps_up_overlap
    END AS scalar_follows,
    rv_vcadd > 0 AND rv_vadd >= $linear_sum_ratio * rv_vcadd AND rvecex_per_call > $linear_sum_ratio AS sums_linearly,
    CASE
        WHEN on_vector THEN 2 * ub_bytes <= ub_size
        WHEN 2 * l1_bytes <= l1_size THEN true
        WHEN plan_resident NOT LIKE '%full%' THEN 2 * l1_bytes <= l1_size
    END AS twice_fits_input,
    coalesce(2 * l0a_bytes <= l0a_size AND 2 * l0b_bytes <= l0b_size,
        2 * mmad_a_bytes <= l0a_size AND 2 * mmad_b_bytes <= l0b_size) AS twice_fits_l0,
    coalesce(2 * l0c_bytes <= l0c_size, 2 * mmad_c_bytes <= l0c_size) AS twice_fits_l0c
FROM estimated
