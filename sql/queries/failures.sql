-- Every run that failed or was skipped, and why.
SELECT status, coalesce(case_id, origin) AS case_id, variant, run_id, error
FROM runs
WHERE sweep = $sweep AND status <> 'ok'
ORDER BY ALL
