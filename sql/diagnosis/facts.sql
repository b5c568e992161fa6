-- One row is a run, with all that the rules of configs/diagnosis_rules.toml may read. Figures come from the events
-- where there are any, and else from the vendor's summary. NULL is unknown, and no rule fires on it.
WITH measured AS (
    SELECT *, true AS has_events, true AS overlaps_count
    FROM run_metrics
    -- Planning time grows with the columns that pass through each join, so narrow tables are joined first.
    LEFT JOIN (FROM stall_shares LEFT JOIN ceilings USING (run)) USING (run)
    UNION ALL BY NAME
    FROM estimates ANTI JOIN (SELECT run FROM run_metrics) USING (run)
)
SELECT
    *,
    -- A trace often covers only some of the cores that ran; the summary and the plan count them all.
    coalesce(plan_used_core_num, nullif(summary_cores, 1), CASE WHEN traces_all_cores THEN active_cores END) AS cores_used,
    CASE WHEN has_events AND active_cores < summary_cores THEN summary_imbalance END AS untraced_imbalance,
    if(has_events, '', 'up to ') AS up_to,  -- For the evidence: without events a stall is only bounded.
    main_pipe = $CUBE AS on_cube,
    main_pipe = $VECTOR AS on_vector,
    cores_used / CASE
        WHEN plan_used_core_num IS NOT NULL AND on_vector THEN chip_vector_cores
        ELSE coalesce(chip_cube_cores, CASE WHEN NOT has_events AND launched_cores IS NULL THEN $summary_cores END)
    END AS core_share,
    has_events AND main_util = 0 AND (on_cube OR mte3_util = 0) AS lacks_compute,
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
FROM measured
JOIN backgrounds USING (run)
