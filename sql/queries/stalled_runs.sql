-- The runs with a fault to fix, by the most time that the fix could save.
-- $limit = 20
SELECT case_id, variant, run_id, is_vendor, total_us, total_us * gain_share AS at_most_saved_us, rule, advice
FROM runs
JOIN diagnoses USING (sweep, run_id)
WHERE sweep = $sweep AND severity = 'fault' AND gain_share > 0
QUALIFY rank = min(rank) OVER (PARTITION BY run_id)
ORDER BY at_most_saved_us DESC, run_id
LIMIT $limit
