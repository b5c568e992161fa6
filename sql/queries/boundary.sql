-- Where one branch overtakes another along a size or a swept parameter, and which calls are too close to make.
-- One row is a stretch with one winner. `along` is batch, m, n, k, a swept parameter, or auto: the most varied size.
-- The margin is how much longer the best other branch takes, by the simulator or the model, whichever says less.
-- A call is too close where that is under `close` percent, and likely where it is under the model's error on chips.
-- $along = auto
-- $close = 5
WITH plans AS (
    SELECT
        *,
        -- These three are one kernel.
        if(plan_branch IN ('ToMatmul', 'ASW_Basic_ReducedCores'), 'ASW_Basic', plan_branch) AS branch,
        if(rival_branch IN ('ToMatmul', 'ASW_Basic_ReducedCores'), 'ASW_Basic', rival_branch) AS modelled_rival
    FROM recommendations
    WHERE sweep = $sweep AND feasible
),

-- A measured pick is held against measured plans alone.
rivals AS (
    SELECT
        pick.case_key, other.branch AS rival,
        100 * (if(pick.is_measured, other.timed_us / pick.timed_us, other.sim_us / pick.sim_us) - 1) AS margin
    FROM plans AS pick
    JOIN plans AS other ON other.case_key = pick.case_key AND other.branch <> pick.branch
    WHERE pick.is_pick
    UNION ALL
    SELECT case_key, modelled_rival, branch_margin_pct FROM plans WHERE is_pick AND is_measured IS NOT true
),

picks AS (
    SELECT *
    FROM plans
    LEFT JOIN (SELECT case_key, arg_min(rival, margin) AS rival, min(margin) AS margin FROM rivals GROUP BY ALL) USING (case_key)
    WHERE is_pick
),

-- The narrowest range of a speed-up is the model's own error. An older lake has no ranges.
errors AS (
    SELECT device, coalesce(100 * (min(speedup_high / speedup_vs_vendor) FILTER (NOT is_vendor) - 1), 20) AS error_pct
    FROM plans
    GROUP BY device
),

axes AS (
    SELECT
        family,
        if(
            lower($along::VARCHAR) = 'auto',
            arg_max(size, (distinct_values, size)),
            lower($along::VARCHAR)
        ) AS along
    FROM (
        SELECT family, size, count(DISTINCT value) AS distinct_values
        FROM (UNPIVOT (SELECT family, batch, m, n, k FROM picks) ON batch, m, n, k INTO NAME size VALUE value)
        GROUP BY ALL
    )
    GROUP BY family
),

-- A line is the cases that differ only along the axis.
points AS (
    SELECT
        picks.family, along, branch, rival, margin, case_key,
        CASE along
            WHEN 'batch' THEN batch WHEN 'm' THEN m WHEN 'n' THEN n WHEN 'k' THEN k
            ELSE coalesce(
                TRY_CAST(regexp_extract(variant, '(?:^|[ ,])' || regexp_escape(along) || '=([^,]*)', 1) AS DOUBLE),
                error('along must be batch, m, n, k or a parameter that the sweep crosses its cases with, not ' || along)
            )
        END AS position,
        regexp_replace(variant, '(^|[ ,])' || regexp_escape(along) || '=[^,]*', '\1' || along || '=*') AS line_variant,
        concat_ws(
            ' ',
            concat_ws('x', if(along = 'batch', 'B', batch::VARCHAR), if(along = 'm', 'M', m::VARCHAR),
                if(along = 'n', 'N', n::VARCHAR), if(along = 'k', 'K', k::VARCHAR)),
            if(dtype_a = dtype_b AND dtype_a = dtype_c, dtype_a, concat_ws('/', dtype_a, dtype_b, dtype_c)),
            if(batch_a < batch, 'shared_a', NULL), if(batch_b < batch, 'shared_b', NULL),
            if(trans_a, 'trans_a', NULL), if(trans_b, 'trans_b', NULL), if(b_nz, 'b_nz', NULL),
            if(has_bias, if(bias_batched, 'batched_bias', 'bias'), NULL), if(out_nd, NULL, 'out_nz'),
            if(deterministic_level > 1, 'deterministic', NULL), nullif(op_type, ''), nullif(scale_kind, ''),
            nullif(group_sizes, ''), if(pitch_a + pitch_b + pitch_c > 0, 'pitched', NULL)
        ) AS shape,
        [if(along = 'batch', 0, batch), if(along = 'm', 0, m), if(along = 'n', 0, n), if(along = 'k', 0, k)] AS others,
        CASE
            WHEN margin IS NULL THEN 'no rival known'
            WHEN margin < $close THEN 'too close'
            WHEN margin < error_pct AND is_measured IS NOT true THEN 'likely'
            ELSE 'clear'
        END AS verdict
    FROM picks
    JOIN axes ON axes.family IS NOT DISTINCT FROM picks.family
    JOIN errors ON errors.device IS NOT DISTINCT FROM picks.device
),

steps AS (
    SELECT
        *,
        count(*) OVER (PARTITION BY family, shape, line_variant) AS line_cases,
        nullif(lag(branch) OVER line, branch) AS overtaken,
        (branch, verdict) IS DISTINCT FROM lag((branch, verdict)) OVER line AS starts_stretch
    FROM points
    WINDOW line AS (PARTITION BY family, shape, line_variant ORDER BY position, case_key)
),

stretches AS (
    SELECT
        *, sum(starts_stretch::INTEGER) OVER (PARTITION BY family, shape, line_variant ORDER BY position, case_key) AS stretch
    FROM steps
    WHERE line_cases > 1 OR (SELECT max(line_cases) FROM steps) = 1  -- A case alone shows no boundary.
)

SELECT
    family, shape, line_variant AS variant, along, min(position) AS "from",
    max(position) AS "to", count(*) AS cases, branch, any_value(overtaken) AS overtakes,
    arg_min(rival, margin) AS rival, min(margin) AS least_margin_pct, max(margin) AS most_margin_pct, verdict
FROM stretches
GROUP BY family, shape, others, line_variant, along, stretch, branch, verdict
ORDER BY family, others, shape, regexp_replace(line_variant, '=[^,]*', '', 'g'),
    list_transform(regexp_extract_all(line_variant, '=([^,]*)', 1), lambda value: TRY_CAST(value AS DOUBLE)), stretch
