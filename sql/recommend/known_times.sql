-- One row is a feasible plan of a case under $variant, with its time as a share of the stock plan's. Where plans of
-- the case were measured against the stock operator, only those have a share; elsewhere it is simulated.
WITH plans AS (
    SELECT
        *,
        bool_or(NOT is_vendor AND timed_us > 0 AND vendor_timed_us > 0) OVER same_case AS has_measured,
        if(has_measured, timed_us / nullif(vendor_timed_us, 0), sim_us / nullif(vendor_sim_us, 0)) AS share_of_stock,
        if(has_measured, min(vendor_timed_us) OVER same_case, max(vendor_sim_us) OVER same_case) AS stock_us,
        lower(user_columns) ->> 'calls' AS calls,
        TRY_CAST(user_columns ->> 'measured_us' AS DOUBLE) AS measured_us
    FROM recommendations
    WHERE coalesce(variant, '') = $variant AND feasible
    WINDOW same_case AS (PARTITION BY case_key)
)

SELECT
    *,
    dense_rank() OVER (ORDER BY case_key) - 1 AS case_row,
    row_number() OVER (PARTITION BY case_key ORDER BY is_pick DESC, share_of_stock, run_id) AS slot
FROM plans
WHERE is_pick OR (share_of_stock > 0 AND NOT is_vendor)
QUALIFY slot <= $most
ORDER BY case_row, slot
