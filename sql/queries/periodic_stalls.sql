-- The runs whose last core stalls in a rhythm, most idle first.
-- $limit = 20
SELECT
    case_id, variant, run_id, period_ticks, repeats, outer_period_ticks, 100 * bubble_density AS idle_pct, top_subtype,
    top_root_pipe
FROM periodicity
JOIN run_metrics USING (sweep, run_id)
JOIN runs USING (sweep, run_id)
WHERE sweep = $sweep AND pattern = 'periodic' AND core = critical_core AND subcore = critical_subcore
ORDER BY idle_pct DESC, run_id
LIMIT $limit
