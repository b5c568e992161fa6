-- One row is a span of a track in which a lane is idle, with its bits of the state. Above them is the main pipe's gap.
WITH absent_lanes AS (
    SELECT
        track, window_ticks,
        bit_or(CASE WHEN holds(lanes, pipe) THEN 0 ELSE idle_bits(pipe, $ON_NOTHING) END)
            | ((main_pipe = $VECTOR)::BIGINT << $VECTOR_MAIN_BIT) AS bits
    FROM tracks, range($LANE_COUNT) AS lane_numbers(pipe)
    GROUP BY track, window_ticks, main_pipe
)
SELECT start_key, end_key, idle_bits(pipe, releaser) + (bubble::BIGINT << $STATE_BITS) AS bits FROM released_gaps
UNION ALL
SELECT key_of(track, 0), key_of(track, window_ticks), bits FROM absent_lanes
