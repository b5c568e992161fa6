-- One row is a run, with the side that sets its speed, cube or vector: the one that computes and has the busiest pipe.
-- Of that side's sub-cores, the critical one finishes last.
WITH sides AS (
    SELECT
        run, main_pipe, computes,
        greatest(avg(busy_ticks), avg(mte1_ticks), avg(mte2_ticks), avg(mte3_ticks), avg(fixp_ticks)) AS busiest_ticks,
        arg_max({core: core, subcore: subcore}, (finish_ticks, -core, -subcore)) AS critical
    FROM core_metrics
    GROUP BY ALL
)
SELECT DISTINCT ON (run) run, main_pipe, computes, critical.core AS critical_core, critical.subcore AS critical_subcore
FROM sides
ORDER BY run, computes DESC, busiest_ticks DESC, main_pipe
