-- One row is a run, with what its critical sub-core idles for, as shares of the run.
-- A launch or a long prologue keeps SCALAR busy before the loop, which says nothing of its part in the loop.
WITH prologues AS (
    SELECT run, core, subcore, sum(ticks) AS prologue_ticks
    FROM bubble_totals
    WHERE phase = $AT_LEAD_IN AND root_pipe = $SCALAR
    GROUP BY run, core, subcore
),
saturated AS (
    SELECT
        run, core, subcore, window_ticks,
        CASE WHEN CASE bound
            WHEN $MTE2 THEN mte2_ticks > $saturated_util * (window_ticks - lead_in_ticks - tail_ticks)
            WHEN $MTE3 THEN mte3_ticks > $saturated_util * (finish_ticks - lead_in_ticks)
            WHEN $SCALAR THEN scalar_ticks - coalesce(prologue_ticks, 0)
                > $saturated_util * (window_ticks - lead_in_ticks - tail_ticks)
        END THEN bound END AS pipe,
        CASE pipe WHEN $MTE2 THEN load_awaited_ticks WHEN $SCALAR THEN issue_awaited_ticks END > 0 AS is_awaited
    FROM (SELECT run, critical_core AS core, critical_subcore AS subcore, bound FROM run_shares)
    JOIN core_metrics USING (run, core, subcore)
    LEFT JOIN prologues USING (run, core, subcore)
),
-- A saturated pipe that the loop waits for sets its speed, whichever pipe the main one then happens to wait for.
critical AS (
    SELECT
        run, core, subcore, window_ticks,
        CASE WHEN is_awaited OR bool_or(phase = $AT_BODY AND root_pipe = pipe) THEN pipe END AS limiting_pipe
    FROM saturated
    LEFT JOIN bubble_totals USING (run, core, subcore)
    GROUP BY run, core, subcore, window_ticks, pipe, is_awaited
),
blamed AS (
    SELECT
        run, subtype, phase, root_pipe, ticks,
        CASE
            WHEN phase <> $AT_BODY OR subtype IN ($CV_CUBE_WAIT, $CV_VECTOR_WAIT) THEN NULL
            WHEN limiting_pipe = $SCALAR THEN $SCALAR
            WHEN category = $SCALAR_OVERHEAD OR subtype = $S_FLOWCTRL THEN $SCALAR
            WHEN root_pipe IN ($MTE1, $MTE2) THEN coalesce(limiting_pipe, root_pipe)
            WHEN root_pipe IN ($FIXP, $MTE3) THEN root_pipe
        END AS pipe
    FROM bubble_totals
    JOIN critical USING (run, core, subcore)
),
stalls AS (
    SELECT
        run,
        sum(CASE WHEN pipe = $MTE2 THEN ticks END) AS mte2_stall,
        sum(CASE WHEN pipe = $MTE1 THEN ticks END) AS mte1_stall,
        sum(CASE WHEN pipe = $FIXP THEN ticks END) AS fixp_stall,
        sum(CASE WHEN pipe = $MTE3 THEN ticks END) AS mte3_stall,
        sum(CASE WHEN pipe = $SCALAR THEN ticks END) AS scalar_stall,
        sum(CASE WHEN subtype = $S_COLD_START AND root_pipe = $MTE2 THEN ticks END) AS first_load_stall,
        sum(CASE WHEN subtype = $S_TAIL_DRAIN AND root_pipe IN ($FIXP, $MTE3) THEN ticks END) AS last_store_stall,
        sum(CASE WHEN subtype = $S_ICACHE_MISS THEN ticks END) AS icache_stall,
        sum(CASE WHEN subtype = $R_QUEUE_FULL THEN ticks END) AS queue_stall,
        sum(CASE WHEN subtype = $S_BARRIER THEN ticks END) AS barrier_stall,
        sum(CASE WHEN subtype IN ($CV_CUBE_WAIT, $CV_VECTOR_WAIT) THEN ticks END) AS sibling_stall,
        sum(CASE WHEN subtype = $UNATTRIBUTED THEN ticks END) AS unattributed_stall,
        sum(CASE WHEN subtype = $X_SYNC_BARRIER THEN ticks END) AS sync_stall,
        sum(CASE WHEN subtype = $S_COLD_START THEN ticks END) AS start_stall,
        sum(CASE WHEN subtype = $S_TAIL_DRAIN THEN ticks END) AS drain_stall,
        sum(CASE WHEN phase <> $AT_BODY THEN ticks END) AS edge_stall
    FROM blamed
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
),
-- What the mean sub-core of the leading side waits at barriers.
barriers AS (
    SELECT run, sum(ticks_per_subcore ORDER BY position) AS mean_sync_stall
    FROM bubble_summary
    WHERE is_leading AND subtype = $X_SYNC_BARRIER
    GROUP BY run
)
SELECT run, coalesce(COLUMNS(* EXCLUDE (run, core, subcore, window_ticks, limiting_pipe)), 0) / window_ticks
FROM critical
LEFT JOIN stalls USING (run)
LEFT JOIN standstills USING (run)
LEFT JOIN barriers USING (run)
