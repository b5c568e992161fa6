-- One row is a gap of a main pipe, with the root that holds most of it; none if too little of the gap is explained.
WITH judged AS (
    SELECT
        *, tick_of(start_key) AS start_tick, tick_of(end_key) AS end_tick, end_key - start_key AS ticks,
        CASE WHEN cause >= 0 THEN cause_is_by_chain(cause) END AS by_chain,
        CASE WHEN by_chain THEN explained_ticks WHEN cause >= 0 AND ticks > $short_gap_ticks THEN cause_ticks END
            > ticks * CASE WHEN ticks > $long_gap_ticks THEN $long_gap_coverage ELSE $gap_coverage END AS is_explained
    FROM main_gaps
)
SELECT
    gap, track_in(owner_of(start_key))::INTEGER AS track, start_tick, end_tick, ordinal, closes_lane,
    wait_ending(start_key, end_key, last_wait, wait_end_key) AS wait, releaser, pc, op, op_before, wait_op, seen,
    CASE WHEN is_explained THEN cause_root(cause) END::TINYINT AS root,
    is_explained AND by_chain AS by_chain
FROM judged
