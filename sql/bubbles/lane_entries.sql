-- One row is an interval on a lane: work, a wait that blocked, a condition, or the empty interval that closes a lane.
-- A wait is placed at its end, just ahead of the work that it held back.
WITH placed AS NOT MATERIALIZED (
    SELECT
        track_of(slot, events.subcore) AS track, events.* EXCLUDE (start_tick, end_tick),
        start_tick - origin AS start_tick, end_tick - origin AS end_tick, window_ticks
    FROM events
    JOIN (SELECT slot, origin, window_ticks FROM slots JOIN run_windows USING (run)) USING (slot)
),
work_and_waits AS (
    SELECT
        lane_of(track, CASE
            WHEN kind = $WORK OR pipe <= $FIXP THEN pipe WHEN pipe = $PUSHQ THEN $VECTOR ELSE $SCALAR END) AS lane,
        CASE WHEN kind = $WORK THEN start_tick ELSE greatest(end_tick - $tick_slack, 0) END AS start_tick,
        end_tick, pc, op,
        CASE
            WHEN kind = $WORK THEN NULL
            WHEN waits_for_subcore <> subcore THEN 16 * ($ON_SUBCORE + waits_for_subcore) + coalesce(waits_for, $ALL)
            WHEN waits_for = $PUSHQ THEN 17 * $VECTOR
            WHEN waits_for <= $FIXP THEN 17 * waits_for
            WHEN waits_for IS NOT NULL THEN 16 * $ON_ISSUE + waits_for
            ELSE 16 * $ON_UNKNOWN
        END::UTINYINT AS wait  -- 16 x the releaser + the pipe that it names.
    FROM placed
    WHERE CASE kind
        WHEN $WORK THEN end_tick > start_tick
        WHEN $WAIT THEN end_tick - start_tick > $issue_gap_ticks
            AND (waits_for IS DISTINCT FROM $ALL OR waits_for_subcore <> subcore)
    END
),
conditions AS (
    SELECT
        lane_of(track, coalesce(lane, $CROSS_CORE_LANE)) AS lane,
        greatest(start_tick, 0) AS start_tick,
        least(greatest(end_tick, start_tick + 1), window_ticks) AS end_tick
    FROM (FROM placed WHERE (kind <> $WORK OR pipe = $VECTOR) AND coalesce(waits_for, $ALL) = $ALL)
    LEFT JOIN op_roles USING (op)
    WHERE lane IS NOT NULL OR (kind = $WAIT AND waits_for = $ALL)
),
closings AS (
    SELECT lane_of(track, pipe) AS lane, window_ticks AS start_tick, window_ticks AS end_tick
    FROM tracks, range($LANE_COUNT) AS lane_numbers(pipe)
    WHERE holds(lanes, pipe)
    UNION ALL
    SELECT lane_of(track, main_pipe), finish_tick, finish_tick FROM tracks
)
SELECT
    key_of(lane, start_tick) * 2 + (wait IS NULL)::INTEGER AS place,
    key_of(lane, end_tick) AS end_key, pc, op, wait
FROM (
    FROM work_and_waits
    UNION ALL BY NAME FROM conditions WHERE end_tick > start_tick
    UNION ALL BY NAME FROM closings
)
