-- One row is the share of a listed run's time that its leading sub-cores spend in one kind of bubble.
SELECT row, category, subtype, sum(share) AS share
FROM bubble_summary
JOIN shown_runs USING (sweep, run_id)
WHERE is_leading
GROUP BY ALL
ORDER BY row, subtype
