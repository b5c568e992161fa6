-- One row is a measurement of the data set. A file that was ingested twice counts once.
-- A kernel that is known only by name cannot be modelled.
SELECT DISTINCT * EXCLUDE (sweep, origin, device, source)
FROM measurements
WHERE list_contains($sweeps, sweep) AND device = $device AND source = $source AND $variant = '' AND measured_us > 0
    AND (kernel IS NULL OR has_plan)
ORDER BY ALL
