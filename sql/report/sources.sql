-- One row is a source of the sweep's times.
SELECT source
FROM (SELECT sweep, source FROM runs UNION SELECT sweep, source FROM measurements UNION SELECT sweep, source FROM calibration_fits)
WHERE sweep = $sweep AND source IS NOT NULL
ORDER BY source
