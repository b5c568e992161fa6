-- One row is the sweep whose calibration the page shows: this one, or else the newest with a fit of its device.
SELECT sweep
FROM calibration_fits
LEFT JOIN (SELECT sweep, started_at FROM sweeps) USING (sweep)
WHERE sweep = $sweep OR list_contains(string_split($devices, ','), device)
ORDER BY sweep = $sweep DESC, started_at DESC
LIMIT 1
