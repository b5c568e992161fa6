-- One row is a status, with how many runs ended so and the first of them.
SELECT
    status,
    count(*) AS runs,
    count(DISTINCT case_key) AS cases,
    count(*) FILTER (events_stored) AS stored_runs,
    count(*) FILTER (skips_ahead) AS long_runs,
    count(*) FILTER (timed_doubt > 0.05) AS doubtful_runs,
    coalesce(sum(coalesce(sample_events, event_count)) FILTER (events_stored), 0)::BIGINT AS stored_events,
    first(case_id ORDER BY position, plan_rank, run_id) AS first_case,
    first(error ORDER BY position, plan_rank, run_id) AS first_error
FROM runs
JOIN listing USING (case_key)
GROUP BY status
