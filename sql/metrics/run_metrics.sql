-- One row is a run, with its shares, its counts, and the figures over both sides.
WITH both_sides AS (
    SELECT
        run,
        count(DISTINCT core) AS active_cores,
        bool_or(has_flags) AS has_flags,
        avg(busy_ticks) FILTER (computes AND main_pipe = $CUBE) / nullif(max(window_ticks), 0) AS cube_util,
        avg(busy_ticks) FILTER (computes AND main_pipe = $VECTOR) / nullif(max(window_ticks), 0) AS vector_util,
        sum(cube_shared) / sum(cube_ticks + busy_ticks - cube_shared) FILTER (cube_ticks > 0) AS cube_vector_overlap
    FROM core_metrics
    GROUP BY run
),
spans AS (
    SELECT run, ratio(max(ticks), min(ticks)) AS span_imbalance_ratio
    FROM (SELECT run, max(last_tick) - min(first_tick) AS ticks FROM core_metrics GROUP BY run, core)
    GROUP BY run
)
SELECT
    * EXCLUDE (mte2_ticks, fixp_shared, clock_mhz),
    ratio(fixp_shared, stores) AS fixp_shared_per_store,
    ratio(summed_load_ticks, mte2_ticks) AS loads_in_flight,
    load_bytes / total_ticks * clock_mhz / 1e3 AS load_gbps,
    store_bytes / total_ticks * clock_mhz / 1e3 AS store_gbps,
    flops / total_ticks * clock_mhz / 1e6 AS tflops
FROM run_shares
JOIN (FROM both_sides JOIN spans USING (run) JOIN run_counts USING (run) LEFT JOIN vector_counts USING (run)) USING (run)
ORDER BY run
