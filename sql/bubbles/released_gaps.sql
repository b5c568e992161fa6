-- One row is a gap on a lane, with what released it. Where no flag says, that is the instruction that ended just before.
WITH ends_in_order AS (
    SELECT work_ending(key_of(track, -origin) + end_tick, pipe) AS ending, 0::BIGINT AS ticks, 0 AS bubble
    FROM events
    JOIN (FROM tracks WHERE has_unnamed_waits OR NOT has_flags) ON track = track_of(slot, events.subcore)
    WHERE kind = $WORK AND pipe BETWEEN $MTE1 AND $FIXP
    UNION ALL
    SELECT gap_ending(key, pipe), ticks, bubble
    FROM flagged_gaps
    WHERE releaser IS NULL
    ORDER BY ending
),
-- A sub-core has four pipes that can end or start together, so four neighbours are enough.
with_neighbours AS (
    SELECT
        bubble, ticks, ending_pipe(ending) AS pipe, ending_key(ending) AS key,
        lag(ending, 1) OVER () AS first, lag(ending, 2) OVER () AS second, lag(ending, 3) OVER () AS third,
        lag(ending, 4) OVER () AS fourth, lead(ending) OVER () AS next
    FROM ends_in_order
    QUALIFY ticks > 0
),
-- Any other pipe may be the releaser, except that the cube's operands come through MTE1.
with_producers AS (
    SELECT
        with_neighbours.*, key - least(ticks - 1, $release_ticks) AS earliest_key,
        65535 & ~(1 << pipe) & ~CASE WHEN pipe = $CUBE AND holds(lanes, $MTE1) THEN 1 << $MTE2 ELSE 0 END AS producers
    FROM with_neighbours
    JOIN tracks ON track = owner_of(key)
)
SELECT
    key - ticks AS start_key, key AS end_key, pipe, bubble,
    coalesce(
        producer_at(first, producers, earliest_key, key),
        producer_at(second, producers, earliest_key, key),
        producer_at(third, producers, earliest_key, key),
        producer_at(fourth, producers, earliest_key, key),
        -- Rounded timestamps can put the releaser's end just after the start that it allowed.
        producer_at(next, producers, key, key + $tick_slack),
        $ON_UNKNOWN
    ) AS releaser
FROM with_producers
UNION ALL
SELECT key - ticks, key, pipe, bubble, releaser
FROM flagged_gaps
WHERE releaser IS NOT NULL
