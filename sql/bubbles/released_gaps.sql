-- One row is a gap on a lane, with what released it. A wait names its producer. Where a sub-core has flags, a gap with
-- no wait was held by instruction issue. Where it has none, the releaser is the instruction that ended just before.
WITH by_flags AS MATERIALIZED (
    SELECT
        gaps.*, track, lane & 15 AS pipe, lane & 15 = main_pipe AS is_main,
        track * 2 + (lane & 15 = $CUBE)::INTEGER AS audience,
        CASE
            WHEN lane & 15 > $FIXP THEN $ON_UNKNOWN
            WHEN closes_lane AND (lane & 15 <> main_pipe OR start_tick >= finish_tick) THEN $ON_UNKNOWN
            WHEN closes_lane THEN CASE WHEN last_pipe <= $FIXP THEN last_pipe ELSE $ON_ISSUE END
            WHEN wait IS NOT NULL THEN nullif(wait >> 4, $ON_UNKNOWN)
            WHEN has_flags OR lane & 15 = $SCALAR THEN $ON_ISSUE
        END::TINYINT AS releaser
    FROM gaps
    JOIN tracks ON track = lane >> 4
),
unflagged_ends AS (
    SELECT track, lanes, pipe, end_tick - origin AS tick
    FROM events
    JOIN (FROM tracks WHERE has_unnamed_waits OR NOT has_flags) ON track = track_of(slot, events.subcore)
    WHERE kind = $WORK AND pipe BETWEEN $MTE1 AND $FIXP
),
-- The cube has its own audience, which does not hear of loads: its operands come through MTE1.
instruction_ends AS MATERIALIZED (
    SELECT key_of(track * 2, tick) * 16 + pipe AS end_place FROM unflagged_ends
    UNION ALL
    SELECT key_of(track * 2 + 1, tick) * 16 + pipe FROM unflagged_ends
    WHERE pipe IN ($MTE1, $FIXP) OR (pipe = $MTE2 AND NOT holds(lanes, $MTE1))
),
by_timing AS MATERIALIZED (
    SELECT
        unnamed.* REPLACE (CASE
            WHEN end_place & 15 <> pipe
                AND end_place >> 4 >= key_of(audience, greatest(start_tick + 1, end_tick - $release_ticks))
            THEN end_place & 15
        END::TINYINT AS releaser)
    FROM (FROM by_flags WHERE releaser IS NULL) AS unnamed
    ASOF LEFT JOIN instruction_ends ON key_of(audience, end_tick) * 16 + 15 >= end_place
),
-- Rounded timestamps can put the releaser's end just after the start that it allowed.
late_ends AS (
    SELECT gap, min(end_place) & 15 AS late_pipe
    FROM instruction_ends
    JOIN (
        SELECT gap, pipe, key_of(audience, end_tick + delay) AS key
        FROM by_timing, range(1, $tick_slack + 1) AS delays(delay)
        WHERE releaser IS NULL
    ) ON end_place >> 4 = key
    WHERE end_place & 15 <> pipe
    GROUP BY gap
),
by_rounded_timing AS (
    SELECT unnamed.* REPLACE (coalesce(late_pipe, $ON_UNKNOWN)::TINYINT AS releaser)
    FROM (FROM by_timing WHERE releaser IS NULL) AS unnamed
    LEFT JOIN late_ends USING (gap)
)
SELECT * EXCLUDE (lane, audience)
FROM (
    FROM by_flags WHERE releaser IS NOT NULL
    UNION ALL FROM by_timing WHERE releaser IS NOT NULL
    UNION ALL FROM by_rounded_timing
)
