-- One row is a gap of a main pipe, with the root that holds most of it; none if too little of the gap is explained.
-- `seen` has a bit for each lane that was busy at some time in the gap.
WITH ticks_by_root AS (
    SELECT
        bubble, cause_of(root, by_chain) AS cause, sum(ticks)::BIGINT AS ticks, bit_or(busy) AS seen,
        min(releaser) AS releaser
    FROM segments
    JOIN state_roots USING (state)
    WHERE bubble > 0
    GROUP BY ALL
),
largest AS (
    SELECT
        bubble AS gap,
        max(timed_cause(ticks, cause)) AS best,
        sum(CASE WHEN cause IS NOT NULL THEN ticks END)::BIGINT AS explained_ticks,
        bit_or(seen) AS seen,
        min(releaser) AS releaser
    FROM ticks_by_root
    GROUP BY bubble
),
judged AS (
    SELECT
        *, end_tick - start_tick AS ticks, cause_is_by_chain(best) AS by_chain,
        CASE WHEN by_chain THEN explained_ticks WHEN ticks > $short_gap_ticks THEN cause_ticks(best) END
            > ticks * CASE WHEN ticks > $long_gap_ticks THEN $long_gap_coverage ELSE $gap_coverage END AS is_explained
    FROM largest
    JOIN (SELECT * EXCLUDE (releaser) FROM flagged_gaps WHERE is_main) USING (gap)
)
SELECT
    gap, track, start_tick, end_tick, ordinal, closes_lane, wait, releaser, pc, op, op_before, wait_op, seen,
    CASE WHEN is_explained THEN cause_root(best) END::TINYINT AS root,
    is_explained AND by_chain AS by_chain
FROM judged
