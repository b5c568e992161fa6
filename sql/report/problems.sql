-- One row is the runs of a case that failed, or were skipped.
SELECT status, coalesce(case_id, short_origin) AS case_id, nullif(variant, '') AS variant, count(*) AS runs, min(error) AS error
FROM runs
LEFT JOIN run_paths USING (sweep, run_id)
WHERE sweep = $sweep AND status <> 'ok'
GROUP BY ALL
ORDER BY ALL
