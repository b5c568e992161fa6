-- One row is a case of the sweep, with its pick. Time and speed-up are measured where it was timed beside the stock
-- operator, and the model's where it did not run.
WITH figures AS (SELECT variant, parameter, value FROM sweep_parameters WHERE sweep = $sweep),
picks AS (
    SELECT
        *,
        string_split(coalesce(nullif(batch_shape_a, ''), batch_a::VARCHAR), 'x')::BIGINT[] AS axes_a,
        string_split(coalesce(nullif(batch_shape_b, ''), batch_b::VARCHAR), 'x')::BIGINT[] AS axes_b,
        list_product([greatest(axes_a[-axis], axes_b[-axis], 1) FOR axis IN [1, 2, 3, 4]])::BIGINT AS batch,
        vendor_timed_us / timed_us AS timed_speedup,
        if(timed_speedup IS NULL, coalesce(sim_us, t_total), timed_us) AS time_us
    FROM recommendations
    WHERE sweep = $sweep AND is_pick
),
peaks AS (
    SELECT rate.variant, dtype, rate.value * factor.value AS peak_tflops
    FROM figures AS rate
    JOIN figures AS factor USING (variant)
    JOIN dtypes ON factor.parameter = 'cube_factor.' || rated_as
    WHERE rate.parameter = 'cube_tflops'
)
SELECT
    run_id, case_id, picks.family, nullif(picks.variant, '') AS variant, batch, m, n, k, dtype_a AS dtype,
    concat_ws(' ', if(dtype_b <> dtype_a, 'B ' || dtype_b, NULL), if(dtype_c <> dtype_a, 'C ' || dtype_c, NULL),
        if(trans_a, 'trans_a', NULL), if(trans_b, 'trans_b', NULL), if(has_bias, 'bias', NULL),
        if(group_sizes <> '', 'grouped', if(batch_a <> batch_b, 'broadcast', NULL)), nullif(scale_kind, '')) AS options,
    plan_branch AS branch, concat_ws('x', plan_base_m, plan_base_n, plan_base_k) AS tile, plan_used_core_num AS cores,
    time_us, CASE WHEN timed_speedup > 0 THEN 'measured' WHEN sim_us IS NULL THEN 'model' ELSE 'simulated' END AS basis,
    t_total AS model_us,
    coalesce(vendor_timed_us, if(sim_speedup_vs_vendor IS NULL, vendor_t_total, vendor_sim_us)) AS stock_us,
    coalesce(timed_speedup, sim_speedup_vs_vendor, speedup_vs_vendor) AS speedup,
    sim_speedup_vs_vendor IS NOT NULL AS is_simulated,
    coalesce(timed_speedup, sim_speedup_low, speedup_low) AS speedup_low,
    coalesce(timed_speedup, sim_speedup_high, speedup_high) AS speedup_high,
    if(timed_speedup IS NULL, rests_on, NULL) AS rests_on,
    deployable_t_total AS deployable_us, if(vendor_stand_in, 'stand-in', NULL) AS baseline,
    vendor_strategy AS stock, bottleneck, 100 * (1 - bubble_density) AS busy_pct, top_subtype AS top_bubble, advice, plan_note AS note,
    if(group_sizes <> '', cube_flops, 2::DOUBLE * batch * m * n * k) / nullif(time_us, 0) / 1e6 AS tflops,
    if(group_sizes <> '', cube_flops, 2::DOUBLE * batch * m * n * k) / nullif(gm_read_bytes + gm_write_bytes, 0) AS intensity,
    least(a.peak_tflops, b.peak_tflops) AS peak_tflops, bandwidth.value AS gm_gbps
FROM picks
LEFT JOIN (SELECT sweep, run_id, bubble_density, top_subtype FROM run_metrics) USING (sweep, run_id)
LEFT JOIN peaks AS a ON a.variant = picks.variant AND a.dtype = dtype_a
LEFT JOIN peaks AS b ON b.variant = picks.variant AND b.dtype = dtype_b
LEFT JOIN figures AS bandwidth ON bandwidth.variant = picks.variant AND bandwidth.parameter = 'gm_bandwidth_gbps'
ORDER BY speedup DESC, case_id, picks.variant
