-- One row is a run, with the shares of it that no fix can save: each pipe's own work, which is its busy time less the
-- latency that queueing could hide.
-- `knock_on` is what a fix can save beyond its own stall: restarts after stalls, the first load, the last store, and
-- stalls too small to be findings, which move with any change. Other tiles can move the large stalls too.
WITH critical AS (
    SELECT run, least(bubbles * $restart_ticks / window_ticks, busy_ticks / window_ticks) AS restarts
    FROM (SELECT run, critical_core AS core, critical_subcore AS subcore FROM run_shares)
    JOIN core_metrics USING (run, core, subcore)
),
sides AS (
    SELECT run, count(*) AS subcores FROM core_metrics JOIN leading_sides USING (run, main_pipe, computes) GROUP BY run
)
SELECT
    run,
    main_util - restarts AS main_work,
    mte1_util - restarts AS mte1_work,
    -- A second buffer lets two loads overlap, which at best halves their time.
    greatest(mte2_util - loads * $transfer_latency_ticks::DOUBLE / subcores / total_ticks, mte2_util / 2) AS mte2_work,
    [mte2_stall, mte1_stall, fixp_stall, scalar_stall] AS loop_stalls,
    restarts + first_load_stall + last_store_stall AS edges,
    edges + list_sum([if(stall < $min_gain, stall, 0) FOR stall IN loop_stalls]) AS knock_on,
    edges + list_sum(loop_stalls) AS retiling_knock_on
FROM (SELECT run, total_ticks, main_util, mte1_util, mte2_util FROM run_shares)
JOIN (SELECT run, loads FROM run_counts) USING (run)
JOIN critical USING (run)
JOIN sides USING (run)
JOIN stall_shares USING (run)
