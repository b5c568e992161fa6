-- One row is a pick to show: the $rows with the most to gain over the stock operator, taken from each family in
-- turn. For a profile, whose cases have calls, the gain is the time saved; otherwise it is the speed-up.
WITH picks AS (
    SELECT
        *,
        coalesce(vendor_timed_us / timed_us, sim_speedup_vs_vendor, speedup_vs_vendor) AS speedup,
        if(vendor_timed_us IS NULL, coalesce(sim_speedup_low, speedup_low), speedup) AS low,
        if(vendor_timed_us IS NULL, coalesce(sim_speedup_high, speedup_high), speedup) AS high,
        coalesce(vendor_timed_us, if(sim_speedup_vs_vendor IS NULL, vendor_t_total, vendor_sim_us)) AS stock_us,
        coalesce(calls * coalesce(measured_us, stock_us) * (1 - 1 / speedup), speedup) AS gain
    FROM recommendations
    JOIN listing USING (case_key)
    WHERE is_pick
),

chosen AS (
    SELECT *, row_number() OVER (PARTITION BY family ORDER BY gain DESC, position) AS turn
    FROM picks
    ORDER BY turn, gain DESC, position
    LIMIT $rows
)

SELECT *, concat_ws('x', greatest(batch_a, batch_b), m, n, k) AS shape FROM chosen ORDER BY gain DESC, position
