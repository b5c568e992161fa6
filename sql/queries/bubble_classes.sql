-- The time that the analysed runs lose to each class of bubble.
WITH analysed AS (SELECT sweep, run_id, total_us FROM runs SEMI JOIN run_metrics USING (sweep, run_id) WHERE sweep = $sweep)
SELECT
    category, subtype, root_pipe, optimizable, count(*) AS runs, sum(share * total_us) AS bubble_us,
    100 * bubble_us / (SELECT sum(total_us) FROM analysed) AS pct_of_time
FROM bubble_summary
JOIN analysed USING (sweep, run_id)
WHERE sweep = $sweep AND is_leading
GROUP BY category, subtype, root_pipe, optimizable
ORDER BY bubble_us DESC
