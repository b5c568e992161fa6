-- One row is a run that was read from outside, with its main figures and its first finding.
SELECT
    run_id, coalesce(case_id, short_origin) AS case_id, family, source, device, total_us AS time_us, total_ticks,
    event_count, active_cores,
    100 * (1 - bubble_density) AS busy_pct, bound, top_subtype AS top_bubble, title AS finding, evidence, advice, origin
FROM runs
LEFT JOIN run_paths USING (sweep, run_id)
LEFT JOIN (SELECT sweep, run_id, active_cores, bubble_density, bound, top_subtype FROM run_metrics) USING (sweep, run_id)
LEFT JOIN (SELECT sweep, run_id, title, evidence, advice FROM diagnoses WHERE rank = 1) USING (sweep, run_id)
ANTI JOIN recommendations USING (sweep, run_id)
WHERE sweep = $sweep AND status = 'ok'
ORDER BY total_us DESC, origin
