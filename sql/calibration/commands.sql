-- One row is an instruction that did work. An event starts when it is issued, so its cost runs from the later of that
-- and the end of the one before it. `lead_ticks` is how long it was queued, which is how much latency it could hide.
WITH work AS (
    SELECT
        run, start_tick, end_tick, bytes, coalesce("rows", 0) AS "rows", m, n, k, dtype,
        (core * 3 + CASE subcore WHEN 'AIV0' THEN 1 WHEN 'AIV1' THEN 2 ELSE 0 END)::INTEGER AS track,
        CASE pipe WHEN 'MTE2' THEN 0 WHEN 'MTE1' THEN 1 WHEN 'CUBE' THEN 2 WHEN 'VECTOR' THEN 3 ELSE 4 END::TINYINT AS lane,
        CASE
            WHEN pipe = 'MTE2' AND bytes > 0 THEN 'load'
            WHEN pipe = 'MTE1' AND bytes > 0 AND dst_mem = 'L0A' THEN 'l0a'
            WHEN pipe = 'MTE1' AND bytes > 0 AND dst_mem = 'L0B' THEN 'l0b'
            WHEN pipe = 'CUBE' AND m > 0 AND n > 0 AND k > 0 AND dtype IS NOT NULL THEN 'cube'
            WHEN pipe = 'VECTOR' AND n > 0 AND dtype IS NOT NULL THEN 'vector'
            WHEN pipe IN ('FIXP', 'MTE3') AND bytes > 0 AND coalesce(dst_mem, 'GM') = 'GM' THEN 'store'
        END AS unit
    FROM events
    JOIN sampled_runs USING (sweep, run_id)
    JOIN openings USING (run)
    WHERE kind = 'work' AND pipe IN ('MTE2', 'MTE1', 'CUBE', 'VECTOR', 'FIXP', 'MTE3')
        AND (whole OR end_tick <= first_tick + kept_ticks)
),
queued AS (
    SELECT *, lag(end_tick) OVER (PARTITION BY run, track, lane ORDER BY end_tick, start_tick) - start_tick AS lead_ticks
    FROM work
)
SELECT
    run, track, unit, bytes, "rows", m, n, k, dtype, end_tick, lead_ticks,
    end_tick - start_tick - greatest(lead_ticks, 0) AS cost_ticks
FROM queued
WHERE unit IS NOT NULL
