-- One row is a slower or faster pair, with the class of time that moved most in that direction.
-- A run's classes are the bubbles of its leading sub-cores and their work. They add up to its total time.
WITH moved AS (
    SELECT item, is_own, by_ticks, o.run_id AS old_run, n.run_id AS new_run, sign(change_pct) AS direction
    FROM pairs
    SEMI JOIN run_metrics AS before ON before.sweep = $old AND before.run_id = o.run_id
    SEMI JOIN run_metrics AS after ON after.sweep = $new AND after.run_id = n.run_id
    WHERE change IN ('slower', 'faster') AND NOT by_model
),
classes AS (
    SELECT sweep, run_id, category, subtype, root_pipe, share FROM bubble_summary WHERE is_leading
    UNION ALL
    SELECT sweep, run_id, 'WORK', main_pipe || '_WORK', NULL, 1 - bubble_density FROM run_metrics
),
spent AS (SELECT classes.*, share * total_us AS us, share * total_ticks AS ticks FROM classes JOIN runs USING (sweep, run_id)),
signed AS (
    SELECT moved.*, category, subtype, root_pipe, us, ticks FROM moved JOIN spent ON sweep = $new AND run_id = new_run
    UNION ALL
    SELECT moved.*, category, subtype, root_pipe, -us, -ticks FROM moved JOIN spent ON sweep = $old AND run_id = old_run
)
SELECT item, is_own, category, subtype, root_pipe, if(by_ticks, NULL, round(sum(us), 9)) AS bubble_us
FROM signed
GROUP BY item, is_own, by_ticks, direction, category, subtype, root_pipe
QUALIFY row_number() OVER (
    PARTITION BY item, is_own ORDER BY direction * coalesce(bubble_us, round(sum(ticks), 6)) DESC, subtype, root_pipe
) = 1
