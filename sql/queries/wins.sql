-- The cases whose pick beats the stock operator's plan by most. A measured speed-up has no range.
-- $limit = 20
SELECT
    case_id, variant, plan_branch AS branch, concat_ws('x', plan_base_m, plan_base_n, plan_base_k) AS tile,
    vendor_strategy AS stock, vendor_stand_in AS stand_in, sim_us, vendor_sim_us, timed_us, vendor_timed_us,
    coalesce(vendor_timed_us / timed_us, sim_speedup_vs_vendor) AS speedup,
    if(vendor_timed_us IS NULL, sim_speedup_low, NULL) AS low, if(vendor_timed_us IS NULL, sim_speedup_high, NULL) AS high,
    if(vendor_timed_us IS NULL, rests_on, NULL) AS rests_on
FROM recommendations
WHERE sweep = $sweep AND is_pick AND speedup > 1
ORDER BY speedup DESC, case_id, variant
LIMIT $limit
