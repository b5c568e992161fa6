-- One row is a sweep's data for one device, source and variant. `device` is NULL where a trace does not name its chip.
WITH pieces AS (
    SELECT sweep, device, source, '' AS variant, count(*) AS measurements, 0 AS runs
    FROM measurements
    WHERE kernel IS NULL OR has_plan
    GROUP BY ALL
    UNION ALL
    SELECT sweep, nullif(device, ''), source, coalesce(variant, ''), 0, count(*)
    FROM runs
    WHERE status = 'ok' AND event_count > 0
    GROUP BY ALL
)
SELECT sweep, device, source, variant, sum(measurements)::BIGINT AS measurements, sum(runs)::BIGINT AS runs
FROM pieces
GROUP BY ALL
ORDER BY ALL
