-- One row is a gap on a lane, with what released it, or NULL where only timing can tell. A wait names its producer.
-- Where a sub-core has flags, a gap with no wait was held by instruction issue. `key` is its end on the track, and `bubble` its
-- number on a main pipe, and else 0.
WITH placed AS (
    SELECT
        gap, start_key, end_key, closes_lane, wait_ending(start_key, end_key, last_wait, wait_end_key) AS wait,
        track_in(owner_of(start_key))::INTEGER AS track, pipe_of(owner_of(start_key))::TINYINT AS pipe
    FROM gaps
)
SELECT
    key_of(track, tick_of(end_key)) AS key, end_key - start_key AS ticks, pipe, gap * (pipe = main_pipe)::INTEGER AS bubble,
    CASE
        WHEN pipe > $FIXP THEN $ON_UNKNOWN
        WHEN closes_lane AND (pipe <> main_pipe OR tick_of(start_key) >= finish_tick) THEN $ON_UNKNOWN
        WHEN closes_lane THEN CASE WHEN last_pipe <= $FIXP THEN last_pipe ELSE $ON_ISSUE END
        WHEN wait IS NOT NULL THEN nullif(wait_releaser(wait), $ON_UNKNOWN)
        WHEN has_flags OR pipe = $SCALAR THEN $ON_ISSUE
    END::TINYINT AS releaser
FROM placed
JOIN tracks USING (track)
