-- One row is one of the first loads or stores of a sub-core, in a run of `replayed`. `turn` counts them from 0.
WITH transfers AS (
    SELECT
        run, start_tick, end_tick, bytes, pipe = 'MTE2' AS is_load,
        (core * 3 + CASE subcore WHEN 'AIV0' THEN 1 WHEN 'AIV1' THEN 2 ELSE 0 END)::BIGINT AS track
    FROM events
    JOIN (FROM chosen_runs SEMI JOIN replayed USING (run)) USING (sweep, run_id)
    WHERE kind = 'work' AND bytes > 0
        AND (pipe = 'MTE2' OR (pipe IN ('FIXP', 'MTE3') AND coalesce(dst_mem, 'GM') = 'GM'))
)
SELECT run, track, is_load, row_number() OVER lane - 1 AS turn, start_tick, end_tick, bytes
FROM transfers
WINDOW lane AS (PARTITION BY run, track, is_load ORDER BY end_tick, start_tick)
QUALIFY turn <= $opening
ORDER BY run, track, is_load, turn
