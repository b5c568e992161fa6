-- The runs that would gain most if all cores finished together.
-- $limit = 20
SELECT
    case_id, variant, run_id, is_vendor, active_cores, imbalance_ratio, total_us,
    total_us * finish_spread AS at_most_saved_us
FROM runs
JOIN run_metrics USING (sweep, run_id)
WHERE sweep = $sweep AND finish_spread > 0
ORDER BY at_most_saved_us DESC, run_id
LIMIT $limit
