-- One row is a run, with what its critical sub-core idles for, as shares of the run. Removing a cause cannot gain more.
WITH critical AS (
    SELECT bubble_totals.*, phase = $AT_BODY AND category <> $CUBE_VECTOR OR subtype = $CV_HANDOFF AS in_loop
    FROM bubble_totals
    JOIN leading_sides USING (run)
    WHERE core = critical_core AND subcore = critical_subcore
),
stalls AS (
    SELECT
        run,
        sum(CASE WHEN in_loop AND root_pipe = $MTE2 THEN ticks ELSE 0 END) AS mte2_stall,
        sum(CASE WHEN in_loop AND root_pipe = $MTE1 THEN ticks ELSE 0 END) AS mte1_stall,
        sum(CASE WHEN in_loop AND root_pipe = $FIXP THEN ticks ELSE 0 END) AS fixp_stall,
        sum(CASE WHEN in_loop AND root_pipe = $MTE3 THEN ticks ELSE 0 END) AS mte3_stall,
        sum(CASE WHEN category = $SCALAR_OVERHEAD OR subtype = $S_FLOWCTRL THEN ticks ELSE 0 END) AS scalar_stall,
        sum(CASE WHEN subtype = $S_ICACHE_MISS THEN ticks ELSE 0 END) AS icache_stall,
        sum(CASE WHEN subtype = $R_QUEUE_FULL THEN ticks ELSE 0 END) AS queue_stall,
        sum(CASE WHEN subtype = $S_BARRIER THEN ticks ELSE 0 END) AS barrier_stall,
        sum(CASE WHEN subtype IN ($CV_CUBE_WAIT, $CV_VECTOR_WAIT) THEN ticks ELSE 0 END) AS sibling_stall,
        sum(CASE WHEN subtype = $UNATTRIBUTED THEN ticks ELSE 0 END) AS unattributed_stall,
        sum(CASE WHEN subtype = $X_SYNC_BARRIER THEN ticks ELSE 0 END) AS sync_stall,
        sum(CASE WHEN subtype = $S_COLD_START THEN ticks ELSE 0 END) AS start_stall,
        sum(CASE WHEN subtype = $S_TAIL_DRAIN THEN ticks ELSE 0 END) AS drain_stall,
        sum(CASE WHEN phase <> $AT_BODY THEN ticks ELSE 0 END) AS edge_stall
    FROM critical
    GROUP BY run
),
quiet_edges AS (
    SELECT run, start_tick AS tick, 1 AS change FROM quiet_spans
    UNION ALL
    SELECT run, end_tick, -1 FROM quiet_spans
),
quiet_counts AS (
    SELECT run, tick, lead(tick) OVER in_time AS next_tick, sum(change) OVER in_time AS quiet_subcores
    FROM quiet_edges
    WINDOW in_time AS (PARTITION BY run ORDER BY tick, change ROWS UNBOUNDED PRECEDING)
),
-- Time in which the whole chip stands still and then goes on: a barrier, whether or not the trace has its flags.
standstills AS (
    SELECT run, sum(next_tick - tick) AS standstill_stall
    FROM quiet_counts
    JOIN (SELECT run, count(*) AS subcores, max(finish_ticks) AS finish_ticks FROM core_metrics GROUP BY run) USING (run)
    WHERE quiet_subcores = subcores AND tick > 0 AND next_tick < finish_ticks AND next_tick - tick > $short_gap_ticks
    GROUP BY run
)
SELECT
    run,
    coalesce(COLUMNS('_stall$$'), 0) / window_ticks,
    busy_ticks / window_ticks AS critical_main_util,
    mte2_ticks / window_ticks AS critical_mte2_util,
    scalar_ticks / window_ticks AS critical_scalar_util
FROM leading_sides
JOIN core_metrics USING (run)
LEFT JOIN stalls USING (run)
LEFT JOIN standstills USING (run)
WHERE core = critical_core AND subcore = critical_subcore AND window_ticks > 0
