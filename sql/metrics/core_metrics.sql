-- One row is a sub-core. Busy time comes from the sweep and bubble time from the bubbles, so that an audit can
-- compare the two. `X_shared` is the time in which pipe X and the main pipe both work.
WITH patterns AS NOT MATERIALIZED (
    SELECT
        track, busy, awaits_load, awaits_issue, ticks,
        CASE WHEN holds(busy, main_pipe) THEN ticks ELSE 0 END AS main_ticks,
        busy & ((1 << $SCALAR) | (1 << $SCALARLDST) | (1 << $PUSHQ)) <> 0 AS in_scalar
    FROM busy_patterns
    JOIN tracks USING (track)
),
busy AS (
    SELECT
        track,
        sum(ticks) AS swept_ticks,
        sum(main_ticks) AS busy_ticks,
        sum(ticks * bit_in(busy, $MTE1)) AS mte1_ticks,
        sum(ticks * bit_in(busy, $MTE2)) AS mte2_ticks,
        sum(ticks * bit_in(busy, $MTE3)) AS mte3_ticks,
        sum(ticks * bit_in(busy, $FIXP)) AS fixp_ticks,
        sum(ticks * bit_in(busy, $SIMT)) AS simt_ticks,
        sum(ticks * bit_in(busy, $FLOWCTRL)) AS flow_ticks,
        sum(ticks * in_scalar::INTEGER) AS scalar_ticks,
        sum(main_ticks * bit_in(busy, $MTE1)) AS mte1_shared,
        sum(main_ticks * bit_in(busy, $MTE2)) AS mte2_shared,
        sum(main_ticks * bit_in(busy, $MTE3)) AS mte3_shared,
        sum(main_ticks * bit_in(busy, $FIXP)) AS fixp_shared,
        sum(main_ticks * in_scalar::INTEGER) AS scalar_shared,
        sum(ticks * bit_in(busy, $MTE2) * bit_in(busy, $MTE1)) AS mte2_mte1_ticks,
        sum(main_ticks * awaits_load::INTEGER) AS load_awaited_ticks,
        sum(main_ticks * awaits_issue::INTEGER) AS issue_awaited_ticks,
        sum((ticks - main_ticks) * bit_in(busy, $MTE2) * bit_in(busy, $MTE3)) AS contended_ticks
    FROM patterns
    GROUP BY track
),
idle AS (
    SELECT
        track,
        sum(bubbles) AS bubbles,
        sum(ticks) AS bubble_ticks,
        sum(ticks * optimizable::INTEGER) AS optimizable_ticks,
        sum(ticks * (phase = $AT_LEAD_IN)::INTEGER) AS lead_in_ticks,
        sum(ticks * (phase = $AT_TAIL)::INTEGER) AS tail_ticks
    FROM bubble_totals
    GROUP BY track
),
with_cube AS (
    SELECT pair.track, overlap_ticks AS cube_shared, busy_ticks AS cube_ticks
    FROM cube_vector_overlap AS pair
    JOIN busy ON busy.track = cube_track
)
SELECT
    track, run, core, subcore, main_pipe, computes, has_flags, window_ticks, done_tick AS finish_ticks,
    first_tick + origin AS first_tick, last_tick + origin AS last_tick,
    coalesce(COLUMNS(totals.* EXCLUDE (track)), 0)::BIGINT
FROM tracks
LEFT JOIN (FROM busy FULL JOIN idle USING (track) LEFT JOIN with_cube USING (track)) AS totals USING (track)
ORDER BY track
