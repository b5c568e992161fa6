-- One row is a measurement of the data set. A file that was ingested twice counts once.
SELECT DISTINCT * EXCLUDE (sweep, origin, device, source)
FROM measurements
WHERE list_contains($sweeps, sweep) AND device = $device AND source = $source AND $variant = '' AND measured_us > 0
ORDER BY ALL
