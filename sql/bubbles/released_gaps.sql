-- One row is a gap on a lane, with what released it. A wait names its producer. Where a sub-core has flags, a gap with
-- no wait was held by instruction issue. Where it has none, the releaser is the instruction that ended just before.
WITH by_flags AS MATERIALIZED (
    SELECT
        gaps.* EXCLUDE (lane), track, lanes, lane & 15 AS pipe, lane & 15 = main_pipe AS is_main,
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
ends_in_order AS (
    SELECT key_of(track, end_tick - origin) * 32 + pipe AS place, 0 AS gap, 0 AS reach, 0 AS producers
    FROM events
    JOIN (FROM tracks WHERE has_unnamed_waits OR NOT has_flags) ON track = track_of(slot, events.subcore)
    WHERE kind = $WORK AND pipe BETWEEN $MTE1 AND $FIXP
    UNION ALL
    -- Any other pipe may be the releaser, except that the cube's operands come through MTE1.
    SELECT
        key_of(track, end_tick) * 32 + 16 + pipe, gap, least(end_tick - start_tick - 1, $release_ticks)::INTEGER,
        65535 & ~(1 << pipe) & ~CASE WHEN pipe = $CUBE AND holds(lanes, $MTE1) THEN 1 << $MTE2 ELSE 0 END
    FROM by_flags
    WHERE releaser IS NULL
    ORDER BY place
),
-- A sub-core has four pipes that can end or start together, so four neighbours are enough.
with_neighbours AS (
    SELECT
        gap, producers, place >> 5 AS key, (place >> 5) - reach AS earliest_key,
        lag(place, 1) OVER () AS first, lag(place, 2) OVER () AS second, lag(place, 3) OVER () AS third,
        lag(place, 4) OVER () AS fourth, lead(place) OVER () AS next
    FROM ends_in_order
    QUALIFY gap > 0
),
by_timing AS (
    SELECT
        gap,
        coalesce(
            producer_at(first, producers, earliest_key, key),
            producer_at(second, producers, earliest_key, key),
            producer_at(third, producers, earliest_key, key),
            producer_at(fourth, producers, earliest_key, key),
            -- Rounded timestamps can put the releaser's end just after the start that it allowed.
            producer_at(next, producers, key, key + $tick_slack),
            $ON_UNKNOWN
        )::TINYINT AS timed_releaser
    FROM with_neighbours
)
SELECT by_flags.* EXCLUDE (lanes) REPLACE (coalesce(releaser, timed_releaser) AS releaser)
FROM by_flags
LEFT JOIN by_timing USING (gap)
