-- One row is a vector sub-core whose core also has cube work, with the time in which both compute.
WITH pairs AS (
    SELECT vector.track, cube.track AS cube_track, vector.origin, vector.window_ticks
    FROM tracks AS vector
    JOIN tracks AS cube ON cube.track = track_of(slot_of(vector.track), $AIC)
    WHERE vector.main_pipe = $VECTOR AND vector.computes AND cube.computes
),
idle_spans AS MATERIALIZED (
    SELECT
        key_of(pair, start_tick - origin) AS start_key, key_of(pair, end_tick - origin) AS end_key,
        1 << main_pipe AS bits
    FROM labelled_bubbles
    JOIN (SELECT track AS pair, unnest([track, cube_track]) AS track, origin FROM pairs) USING (track)
),
either_idle AS (
    SELECT owner_of(key) AS track, sum(ticks) AS ticks FROM sweep(idle_spans) WHERE bits <> 0 GROUP BY ALL
)
SELECT track, cube_track, (window_ticks - coalesce(ticks, 0))::BIGINT AS overlap_ticks
FROM pairs
LEFT JOIN either_idle USING (track)
