-- One row is a time that can be followed from sweep to sweep: a case's pick, each of its user's plans, an ingested run
-- or a measurement. (item, is_own) identifies it within a sweep and matches it in another.
-- The items of one case share a `subject`. time_us is empty unless it ran.
WITH failures AS (
    SELECT sweep, case_key, min(coalesce(error, 'failed')) AS failure FROM runs WHERE status = 'failed' GROUP BY ALL
),
own_plans AS (
    SELECT
        sweep, case_key, run_id, sim_us, t_total,
        hash(*COLUMNS(lambda name: starts_with(name, 'plan_') AND name[6:] NOT IN ('case_id', 'npu', 'note'))) AS settings
    FROM recommendations
    WHERE is_user_plan AND NOT $stock
),
recurring AS (
    SELECT *, count(DISTINCT sweep) OVER (PARTITION BY case_key, settings) > 1 AS recurs FROM own_plans
),
-- A measured pick may well be slower in the simulator, which is no regression. Its case is followed by the fastest there.
picks AS (
    SELECT
        sweep,
        if(bool_or(is_measured), first(run_id ORDER BY sim_us, NOT is_vendor, rank), min(run_id) FILTER (is_pick)) AS run_id
    FROM recommendations
    GROUP BY sweep, case_key
),
followed AS (
    SELECT sweep, run_id, false AS is_own, if($stock, 'stock', 'pick') AS plan, '' AS slot
    FROM (
        FROM picks WHERE NOT $stock
        UNION ALL
        SELECT sweep, run_id FROM recommendations WHERE $stock AND is_vendor
    )
    UNION ALL
    -- A plan is held against itself. Those that were edited are held against each other, the fastest first.
    SELECT
        sweep, run_id, true, 'yours',
        concat(' ', if(recurs, settings, 0), '#', row_number() OVER (
            PARTITION BY sweep, case_key, if(recurs, settings, 0) ORDER BY sim_us, t_total, run_id
        ))
    FROM recurring
),
swept AS (
    SELECT
        sweep, run_id, concat(case_key, slot) AS item, case_key AS subject, coalesce(is_own, false) AS is_own,
        coalesce(plan, 'pick') AS plan,
        -- The failed run might have been the fastest, so it fails its whole case.
        if(failure IS NOT NULL OR NOT feasible, 'failed', status) AS status,
        coalesce(failure, error) AS error
    FROM runs
    SEMI JOIN (FROM sweeps WHERE kind = 'sweep') USING (sweep)
    LEFT JOIN followed USING (sweep, run_id)
    LEFT JOIN failures USING (sweep, case_key)
    LEFT JOIN (SELECT sweep, run_id, feasible FROM run_plans) USING (sweep, run_id)
    WHERE plan IS NOT NULL OR runs.status = 'failed'
    QUALIFY row_number() OVER (PARTITION BY sweep, case_key, coalesce(slot, '') ORDER BY followed.plan, run_id) = 1
),
with_path AS (
    SELECT sweep, run_id, status, error, origin, case_key, case_id, stable_path, count(*) OVER (PARTITION BY sweep, case_key) AS copies
    FROM runs
    JOIN run_paths USING (sweep, run_id)
    WHERE backend IS DISTINCT FROM 'profile'  -- Its measurements are followed, with their spread.
),
-- Runs of one shape under several names are different kernels.
keyed AS (
    SELECT *, coalesce(case_key || if(max(copies) OVER (PARTITION BY case_key) > 1, case_id, ''), stable_path, '') AS key
    FROM with_path
),
ingested AS (
    SELECT
        sweep, run_id, false AS is_own, 'run' AS plan, status, error,
        concat(key, '#' || nullif(row_number() OVER (PARTITION BY sweep, key ORDER BY origin, run_id), 1)) AS item
    FROM keyed
),
shaped AS (
    SELECT
        *,
        concat_ws(' ', batch_a, batch_b, m, n, k, dtype_a, dtype_b, dtype_c, trans_a, trans_b, has_bias, out_nd,
            deterministic_level, batch_shape_a, batch_shape_b, bias_batched, b_nz, 'a' || nullif(pitch_a, 0),
            'b' || nullif(pitch_b, 0), 'c' || nullif(pitch_c, 0), nullif(scale_kind, ''), nullif(group_sizes, '')) AS shape
    FROM measurements
),
-- A method is named after its file by default, so it joins the key only where the shape alone is ambiguous.
-- So does the kernel, which lets a case with one kernel be followed through an edit.
ambiguous AS (
    SELECT shape, max(devices) > 1 AS by_device, max(methods) > 1 AS by_method, max(kernels) > 1 AS by_kernel
    FROM (
        SELECT shape, count(DISTINCT device) OVER (PARTITION BY sweep, shape) AS devices,
            count(DISTINCT method) OVER (PARTITION BY sweep, shape, device, kernel) AS methods,
            count(DISTINCT coalesce(kernel, '')) OVER (PARTITION BY sweep, shape) AS kernels
        FROM shaped
    )
    GROUP BY shape
)
SELECT
    sweep, item, subject, is_own, plan, coalesce(case_id, short_origin) AS case_id,
    family, variant, device, source, dtype_a, dtype_b,
    chosen.status, chosen.error, run_id, if(chosen.status = 'ok', total_us, NULL) AS time_us, t_total AS model_us,
    if(chosen.status = 'ok', total_ticks, NULL) AS ticks,
    source = 'silicon' AS is_measured, 0::DOUBLE AS standard_error_us
FROM (FROM swept UNION ALL BY NAME FROM ingested) AS chosen
JOIN runs USING (sweep, run_id)
LEFT JOIN run_paths USING (sweep, run_id)
LEFT JOIN (SELECT sweep, run_id, dtype_a, dtype_b, t_total FROM run_plans) USING (sweep, run_id)
UNION ALL BY NAME
SELECT
    sweep,
    concat_ws(' ', shape, if(by_device, device, ''), if(by_method, method, ''), if(by_kernel, kernel, ''), row_number() OVER (
        PARTITION BY sweep, shape, device, method, kernel ORDER BY source, origin, case_id, labels, op_type
    )) AS item,
    false AS is_own, coalesce(kernel, 'measured') AS plan, case_id, family, device, source, dtype_a, dtype_b, 'ok' AS status,
    measured_us AS time_us, true AS is_measured,
    -- Of a median, from the median absolute deviation: 1.4826 x 1.2533 for normal noise.
    coalesce(1.858 * spread_us / sqrt(nullif(samples, 0)), 0) AS standard_error_us
FROM shaped
JOIN ambiguous USING (shape)
