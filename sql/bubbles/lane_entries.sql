-- One row is an interval on a lane: work, a wait that blocked, a condition, or the empty interval that closes a lane.
-- A wait is placed at its end, just ahead of the work that it delayed. `wait` is -1 on any other row.
WITH work AS (
    SELECT
        zero_key + key_of(pipe, 0) AS lane_key, entry_order(lane_key + start_tick) AS entry,
        lane_key + end_tick AS end_key, pc, op, (-1)::SMALLINT AS wait
    FROM (FROM events WHERE kind = $WORK AND end_tick > start_tick) AS events
    JOIN tracks ON track = track_of(slot, events.subcore)
),
waits AS (
    SELECT
        zero_key + key_of(CASE WHEN pipe <= $FIXP THEN pipe WHEN pipe = $PUSHQ THEN $VECTOR ELSE $SCALAR END, 0) AS lane_key,
        entry_order(lane_key + greatest(end_tick - $tick_slack, origin), turn := least(waits_for, 6)) AS entry,
        lane_key + end_tick AS end_key, op,
        CASE
            WHEN waits_for_subcore <> events.subcore THEN wait_of($ON_SUBCORE + waits_for_subcore, coalesce(waits_for, $ALL))
            WHEN waits_for <= $FIXP THEN wait_of(waits_for, waits_for)
            WHEN waits_for = $PUSHQ THEN wait_of($VECTOR, $VECTOR)
            WHEN waits_for IS NOT NULL THEN wait_of($ON_ISSUE, waits_for)
            ELSE wait_of($ON_UNKNOWN, 0)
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
        entry_order(lane_key + greatest(start_tick - origin, 0)) AS entry,
        lane_key + least(greatest(end_tick, start_tick + 1) - origin, window_ticks) AS end_key
    FROM (FROM events WHERE (kind <> $WORK OR pipe = $VECTOR) AND coalesce(waits_for, $ALL) = $ALL) AS events
    LEFT JOIN op_roles USING (op)
    JOIN tracks ON track = track_of(slot, events.subcore)
    WHERE (lane IS NOT NULL OR (kind = $WAIT AND waits_for = $ALL)) AND end_key > entry_key(entry)
),
closings AS (
    SELECT key_of(lane_of(track, pipe), window_ticks) AS end_key
    FROM tracks, range($LANE_COUNT) AS lane_numbers(pipe)
    WHERE holds(lanes, pipe)
    UNION ALL
    SELECT key_of(lane_of(track, main_pipe), finish_tick) FROM tracks
)
SELECT entry, end_key, pc, op, wait FROM work
UNION ALL SELECT entry, end_key, 0, op, wait FROM waits
UNION ALL SELECT entry, end_key, NULL, NULL, (-1)::SMALLINT FROM conditions
UNION ALL SELECT entry_order(end_key), end_key, NULL, NULL, (-1)::SMALLINT FROM closings
