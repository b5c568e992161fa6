-- The model's slowest stage in the picks, by data type.
SELECT
    dtype_a AS dtype, bottleneck, count(*) AS cases, sum(t_total) AS model_us,
    100 * model_us / sum(model_us) OVER (PARTITION BY dtype_a) AS pct_of_dtype
FROM recommendations
WHERE sweep = $sweep AND is_pick
GROUP BY dtype_a, bottleneck
ORDER BY dtype, model_us DESC
