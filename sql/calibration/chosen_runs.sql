-- One row is a run of the data set. A trace that does not name its chip is taken to be $device only on request.
-- Of a run that skips ahead only the total is fitted, since its events are those of a shorter kernel.
-- Samples go by `run`, so it must not follow run_id, which changes with every version of the code.
SELECT
    row_number() OVER (ORDER BY sweep, case_id, total_ticks, run_id)::INTEGER AS run,
    sweep, run_id, family, backend, total_ticks, event_count, is_vendor AS is_stock,
    CASE WHEN skips_ahead THEN false ELSE events_stored END AS events_stored,
    coalesce(clock_mhz, $clock_mhz) AS clock_mhz
FROM runs
WHERE status = 'ok' AND event_count > 0 AND list_contains($sweeps, sweep) AND source = $source
    AND coalesce(variant, '') = $variant
    AND (device = $device OR (nullif(device, '') IS NULL AND $with_unnamed))
