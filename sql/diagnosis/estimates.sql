-- One row is a run with a vendor summary, with what the rules read of it if the run has no events.
-- A pipe can stall the main one for at most the time in which it works and the main pipe does not.
SELECT
    * EXCLUDE (load_path_util, gm_share, scalar_overlap, cube_vector_overlap),
    false AS has_events,
    active_cores > 1 OR active_cores IS NULL AS overlaps_count,
    main_util AS main_work,
    unshared(mte2_util, main_util, mte2_overlap) AS mte2_stall,
    unshared(mte1_util, main_util, mte1_overlap) AS mte1_stall,
    unshared(fixp_util, main_util, fixp_overlap) AS fixp_stall,
    unshared(mte3_util, main_util, mte3_overlap) AS mte3_stall,
    unshared(scalar_util, main_util, scalar_overlap) AS scalar_stall,
    ratio(icache_refill_ticks, total_ticks::DOUBLE * active_cores) AS icache_stall,
    CASE WHEN overlaps_count THEN hidden(mte2_util, main_util, mte2_overlap) END AS mte2_hidden,
    CASE WHEN overlaps_count THEN hidden(mte1_util, main_util, mte1_overlap) END AS mte1_hidden,
    CASE WHEN overlaps_count THEN hidden(fixp_util, main_util, fixp_overlap) END AS fixp_hidden,
    CASE WHEN overlaps_count THEN hidden(mte3_util, main_util, mte3_overlap) END AS mte3_hidden,
    CASE WHEN overlaps_count THEN scalar_overlap END AS scalar_overlap,
    CASE WHEN overlaps_count THEN cube_vector_overlap END AS cube_vector_overlap
FROM summary_metrics
