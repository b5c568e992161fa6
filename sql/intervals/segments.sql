-- One row is a stretch of a track in which no lane changes, in order. `bubble` is the main pipe's gap, or 0.
WITH absent_lanes AS (
    SELECT
        track, window_ticks,
        bit_or(CASE WHEN holds(lanes, pipe) THEN 0 ELSE idle_bits(pipe, $ON_NOTHING) END)
            | ((main_pipe = $VECTOR)::BIGINT << $VECTOR_MAIN_BIT) AS bits
    FROM tracks, range($LANE_COUNT) AS lane_numbers(pipe)
    GROUP BY track, window_ticks, main_pipe
),
spans AS MATERIALIZED (
    SELECT start_key, end_key, idle_bits(pipe, releaser) + bubble * $STATE_VALUES AS bits FROM released_gaps
    UNION ALL
    SELECT key_of(track, 0), key_of(track, window_ticks), bits FROM absent_lanes
)
SELECT key, ticks, bits & ($STATE_VALUES - 1) AS state, (bits // $STATE_VALUES)::INTEGER AS bubble FROM sweep(spans)
