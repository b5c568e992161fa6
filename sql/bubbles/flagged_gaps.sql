-- One row is a gap on a lane, with what released it, or NULL where only timing can tell. A wait names its producer.
-- Where a sub-core has flags, a gap with no wait was held by instruction issue.
SELECT
    gaps.* EXCLUDE (lane), track, pipe_of(lane)::TINYINT AS pipe, pipe_of(lane) = main_pipe AS is_main,
    CASE
        WHEN pipe_of(lane) > $FIXP THEN $ON_UNKNOWN
        WHEN closes_lane AND (pipe_of(lane) <> main_pipe OR start_tick >= finish_tick) THEN $ON_UNKNOWN
        WHEN closes_lane THEN CASE WHEN last_pipe <= $FIXP THEN last_pipe ELSE $ON_ISSUE END
        WHEN wait IS NOT NULL THEN nullif(wait_releaser(wait), $ON_UNKNOWN)
        WHEN has_flags OR pipe_of(lane) = $SCALAR THEN $ON_ISSUE
    END::TINYINT AS releaser
FROM gaps
JOIN tracks ON track = track_in(lane)
