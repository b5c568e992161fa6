-- One row is an interval on a lane: work, a wait that blocked, a condition, or the empty interval that closes a lane.
-- A wait is placed at its end, just ahead of the work that it held back. `place` is a key with three more bits, which
-- settle ties. `wait` is 16 x its releaser + the pipe that it names, and -1 on any other row.
WITH work AS (
    SELECT
        zero_key + key_of(pipe, 0) AS lane_key, (lane_key + start_tick) * 8 + 7 AS place, lane_key + end_tick AS end_key,
        pc, op, (-1)::SMALLINT AS wait
    FROM (FROM events WHERE kind = $WORK AND end_tick > start_tick) AS events
    JOIN tracks ON track = track_of(slot, events.subcore)
),
waits AS (
    SELECT
        zero_key + key_of(CASE WHEN pipe <= $FIXP THEN pipe WHEN pipe = $PUSHQ THEN $VECTOR ELSE $SCALAR END, 0) AS lane_key,
        (lane_key + greatest(end_tick - $tick_slack, origin)) * 8 + least(waits_for, 6) AS place,
        lane_key + end_tick AS end_key, op,
        CASE
            WHEN waits_for_subcore <> events.subcore
                THEN 16::SMALLINT * ($ON_SUBCORE + waits_for_subcore) + coalesce(waits_for, $ALL)
            WHEN waits_for <= $FIXP THEN 17::SMALLINT * waits_for
            WHEN waits_for = $PUSHQ THEN 17 * $VECTOR
            WHEN waits_for IS NOT NULL THEN 16 * $ON_ISSUE + waits_for
            ELSE 16 * $ON_UNKNOWN
        END::SMALLINT AS wait
    FROM (
        FROM events
        WHERE kind = $WAIT AND end_tick - start_tick > $issue_gap_ticks
            AND (waits_for IS DISTINCT FROM $ALL OR waits_for_subcore <> subcore)
    ) AS events
    JOIN tracks ON track = track_of(slot, events.subcore)
),
conditions AS (
    SELECT
        key_of(lane_of(track, coalesce(lane, $CROSS_CORE_LANE)), 0) AS lane_key,
        (lane_key + greatest(start_tick - origin, 0)) * 8 + 7 AS place,
        lane_key + least(greatest(end_tick, start_tick + 1) - origin, window_ticks) AS end_key
    FROM (FROM events WHERE (kind <> $WORK OR pipe = $VECTOR) AND coalesce(waits_for, $ALL) = $ALL) AS events
    LEFT JOIN op_roles USING (op)
    JOIN tracks ON track = track_of(slot, events.subcore)
    WHERE (lane IS NOT NULL OR (kind = $WAIT AND waits_for = $ALL)) AND end_key > place >> 3
),
closings AS (
    SELECT key_of(lane_of(track, pipe), window_ticks) AS end_key
    FROM tracks, range($LANE_COUNT) AS lane_numbers(pipe)
    WHERE holds(lanes, pipe)
    UNION ALL
    SELECT key_of(lane_of(track, main_pipe), finish_tick) FROM tracks
)
SELECT place, end_key, pc, op, wait FROM work
UNION ALL SELECT place, end_key, 0, op, wait FROM waits
UNION ALL SELECT place, end_key, NULL, NULL, (-1)::SMALLINT FROM conditions
UNION ALL SELECT end_key * 8 + 7, end_key, NULL, NULL, (-1)::SMALLINT FROM closings
