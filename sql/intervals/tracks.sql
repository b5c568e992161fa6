-- One row is a sub-core with instructions. `lanes` has a bit for each lane that holds anything, and the main pipe's.
WITH extents AS (
    SELECT
        track, run, core, subcore,
        CASE WHEN subcore = $AIC THEN $CUBE ELSE $VECTOR END AS main_pipe,
        min(first_tick) FILTER (kind <> $MARK) AS first_tick,
        max(last_tick) FILTER (kind <> $MARK) AS last_tick,
        coalesce(max(last_tick) FILTER (kind = $WORK), 0) AS finish_tick,
        -- A core that ends by waiting for the others was done before that, whatever scalar work follows the barrier.
        max(last_tick) FILTER (kind = $WORK AND pipe BETWEEN $MTE1 AND $FIXP) AS last_queued_tick,
        CASE WHEN max(last_tick) FILTER (condition_lane = $CROSS_CORE_LANE) >= last_queued_tick
            THEN last_queued_tick ELSE finish_tick END AS done_tick,
        arg_max(pipe, then_by(last_tick, pipe)) FILTER (kind = $WORK) AS last_pipe,
        bool_or(kind = $WAIT AND waits_for <> $ALL) IS TRUE AS has_flags,
        bool_or(kind = $WAIT AND waits_for IS NULL AND condition_lane IS NULL) AS has_unnamed_waits,
        bit_or(CASE WHEN kind = $WORK THEN 1 << pipe::INTEGER ELSE 0 END | coalesce(1 << condition_lane, 0)) AS lanes
    FROM instruction_counts
    GROUP BY track, run, core, subcore
)
SELECT
    extents.* REPLACE (lanes | (1 << main_pipe) AS lanes), origin, window_ticks, holds(lanes, main_pipe) AS computes,
    key_of(lane_of(track, 0), -origin) AS zero_key  -- Adding a trace's own tick gives a key on the first lane.
FROM extents
JOIN run_windows USING (run)
WHERE first_tick IS NOT NULL
