-- One row is an interval on a lane that is neither work nor a wait: a condition, or the empty one that closes a lane.
WITH condition_forms AS (
    SELECT form, key_of(lane_of(track, condition_lane), 0) AS lane_key, origin, window_ticks
    FROM instruction_counts
    JOIN tracks USING (track)
    WHERE condition_lane IS NOT NULL AND (kind <> $WORK OR pipe = $VECTOR) AND coalesce(waits_for, $ALL) = $ALL
),
closings AS (
    SELECT key_of(lane_of(track, pipe), window_ticks) AS key
    FROM tracks, range($LANE_COUNT) AS lane_numbers(pipe)
    WHERE holds(lanes, pipe)
    UNION ALL
    SELECT key_of(lane_of(track, main_pipe), finish_tick) FROM tracks
)
SELECT
    lane_key + greatest(start_tick - origin, 0) AS start_key,
    lane_key + least(greatest(end_tick, start_tick + 1) - origin, window_ticks) AS end_key
FROM events
JOIN condition_forms USING (form)
WHERE end_key > start_key
UNION ALL
SELECT key, key FROM closings
