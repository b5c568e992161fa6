-- One row is a group of timed kernels, with the model's mean absolute error on them.
WITH errors AS (
    SELECT
        unnest(['all', 'method', 'family', 'dtype', 'branch']) AS grouping,
        unnest([0, 1, 2, 3, 4]) AS place,
        unnest(['', method, family, dtype, branch]) AS name,
        100 * abs(before_us / measured_us - 1) AS before,
        100 * abs(fitted_us / measured_us - 1) AS fitted,
        abs(error_pct) AS held_out
    FROM residuals
)
SELECT
    grouping, name, count(*) AS kernels, avg(before) AS before_pct, avg(fitted) AS fitted_pct,
    avg(held_out) AS held_out_pct, quantile_cont(held_out, 0.9) AS held_out_p90_pct
FROM errors
WHERE name IS NOT NULL AND (name <> '' OR place = 0)
GROUP BY place, grouping, name
ORDER BY place, name
