-- One row is a timing of the old sweep beside the same one of the new, and how it changed.
WITH joined AS (
    SELECT
        item, is_own, o, n,
        -- A case above the event limit still has the model's time, and it is compared only with a model time.
        coalesce(o.status = 'skipped' OR n.status = 'skipped', false) AS by_model,
        coalesce(o.is_measured, false) OR coalesce(n.is_measured, false) AS is_measured
    FROM (SELECT item, is_own, timings AS o FROM timings WHERE sweep = $old)
    FULL JOIN (SELECT item, is_own, timings AS n FROM timings WHERE sweep = $new) USING (item, is_own)
    WHERE NOT is_own OR (o IS NOT NULL AND n IS NOT NULL)
),
timed AS (
    SELECT
        *,
        if(by_model, o.model_us, o.time_us) AS old_us,
        if(by_model, n.model_us, n.time_us) AS new_us,
        -- Some traces name no clock.
        coalesce((old_us IS NULL OR new_us IS NULL) AND o.ticks + n.ticks >= 0, false) AS by_ticks,
        if(by_ticks, o.ticks, old_us) AS old_time,
        if(by_ticks, n.ticks, new_us) AS new_time,
        if(old_time = new_time, 0, 100 * (new_time - old_time) / old_time) AS change_pct,
        CASE
            WHEN is_measured
                THEN greatest($noise, 300 * sqrt(o.standard_error_us ** 2 + n.standard_error_us ** 2) / old_time)
            WHEN by_model THEN greatest($threshold, 1e-9)  -- Floats from two machines differ in their last digits.
            ELSE $threshold
        END::DOUBLE AS tolerance_pct
    FROM joined
)
SELECT
    *,
    CASE
        WHEN n IS NULL THEN 'missing'
        WHEN n.status = 'failed' THEN if(o.status = 'failed', 'still_failed', 'failed')
        WHEN o IS NULL THEN 'new'
        WHEN o.status = 'failed' THEN 'fixed'
        WHEN change_pct > tolerance_pct THEN 'slower'
        WHEN o.status = 'ok' AND (n.status = 'skipped' OR (change_pct IS NULL AND coalesce(o.time_us, o.ticks) >= 0))
            THEN 'skipped'
        WHEN change_pct < -tolerance_pct THEN 'faster'
        ELSE 'same'
    END AS change
FROM timed
