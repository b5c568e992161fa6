-- One row is a kernel that one method timed on silicon, for a case that has timed plans: the stock operator, or one of
-- the $most fastest plans. A kernel that was ingested several times has the median of its times.
-- A run folder's script times its kernels and the stock operator in one way, so its methods count as one.
WITH kernels AS (
    SELECT
        COLUMNS(lambda name: list_contains($case_columns, name) OR starts_with(name, 'plan_')),
        regexp_replace(method, '^(emitted_kernel|stock_operator|stock_sequence):', 'run_folder:') AS method,
        device, kernel, labels, coalesce(has_plan, false) AS has_plan, median(measured_us) AS timed_us
    FROM measurements
    WHERE source = 'silicon' AND list_contains($devices, device) AND (has_plan OR kernel IS NULL) AND measured_us > 0
    GROUP BY ALL
),
shaped AS (
    SELECT *, concat_ws(' ', device, *COLUMNS(lambda name: list_contains($case_columns, name) AND name <> 'op_type')) AS shape FROM kernels
),
paired AS (
    SELECT *, bool_or(has_plan) OVER same_method AND bool_or(NOT has_plan) OVER same_method AS is_paired
    FROM shaped
    WINDOW same_method AS (PARTITION BY shape, method)
),
-- A stock time that was taken beside the plans outranks one taken in another way, such as with a warm L2 in a model.
comparable AS (
    FROM paired QUALIFY has_plan OR is_paired OR NOT bool_or(is_paired) OVER (PARTITION BY shape)
)
SELECT * EXCLUDE (shape, kernel, labels, is_paired)
FROM comparable
QUALIFY bool_or(has_plan) OVER (PARTITION BY shape)
    AND row_number() OVER (PARTITION BY shape, has_plan ORDER BY timed_us, kernel, method, labels) <= $most
ORDER BY shape, timed_us, kernel, method
