-- How often each branch wins in each family, and the stock strategy that it most often replaces.
SELECT
    family, plan_branch AS branch, count(*) AS cases, mode(vendor_strategy ORDER BY vendor_strategy) AS usual_stock,
    exp(avg(ln(nullif(sim_speedup_vs_vendor, 0)))) AS speedup,
    exp(avg(ln(nullif(sim_speedup_low, 0)))) AS low, exp(avg(ln(nullif(sim_speedup_high, 0)))) AS high
FROM recommendations
WHERE sweep = $sweep AND is_pick
GROUP BY ALL
ORDER BY family, cases DESC, branch
