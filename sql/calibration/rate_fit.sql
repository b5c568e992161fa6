-- One row is a first estimate of the rate of a cube, vector, L0 or store unit: the slope of cost against work.
-- A dtype factor is relative to the type that `anchors` names for its unit, or else to the assumed rate.
WITH work AS (
    SELECT
        unit, dtype, cost_ticks, clock_mhz, lead_ticks > 0 AS queued,
        CASE unit WHEN 'cube' THEN 2 * ceil(m / 16) * ceil(n / 16) * 256 * k WHEN 'vector' THEN n ELSE bytes END AS amount
    FROM command_groups
    WHERE unit NOT IN ('load', 'start')
),
slopes AS (
    SELECT
        unit, dtype, any_value(clock_mhz) / 1000 AS ghz,
        coalesce(1 / regr_slope(cost_ticks, amount), max(amount / cost_ticks)) AS per_tick
    FROM work
    WHERE cost_ticks > 0
    GROUP BY unit, dtype, queued
    QUALIFY row_number() OVER (PARTITION BY unit, dtype ORDER BY count(*) DESC, queued DESC) = 1
),
chip_rates AS (
    SELECT unit, dtype, per_tick * ghz * CASE unit WHEN 'cube' THEN $cube_cores / 1000 ELSE $vector_cores END AS rate
    FROM slopes
    WHERE unit IN ('cube', 'vector')
),
bases AS (
    SELECT unit, parameter, coalesce(rate / factor, assumed) AS value
    FROM anchors
    LEFT JOIN chip_rates USING (unit, dtype)
)
SELECT parameter, value FROM bases
UNION ALL
SELECT unit || '_factor.' || dtype, rate / value FROM chip_rates JOIN bases USING (unit)
UNION ALL
SELECT unit || '_bytes_per_tick', per_tick FROM slopes WHERE unit IN ('l0a', 'l0b')
UNION ALL
SELECT 'write_bandwidth_gbps', per_tick * ghz FROM slopes WHERE unit = 'store'
