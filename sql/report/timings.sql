-- One row is a case's pick: the part of compare/timings.sql that the trend of sweeps needs, in one pass over 30 nights.
SELECT
    sweep, case_key AS item, false AS is_own, device, dtype_a,
    min(sim_us) AS time_us
FROM recommendations
LEFT JOIN (SELECT sweep, case_key, true AS has_measured_pick FROM recommendations WHERE is_measured) USING (sweep, case_key)
WHERE is_pick OR has_measured_pick
GROUP BY ALL
