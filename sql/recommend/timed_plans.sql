-- One row is a kernel that one method timed on silicon, for a case that has timed plans: the stock operator, or one of
-- the $most fastest plans. A kernel that was ingested several times has the median of its times.
WITH kernels AS (
    SELECT
        COLUMNS(lambda name: list_contains($case_columns, name) OR starts_with(name, 'plan_')),
        device, method, kernel, labels, coalesce(has_plan, false) AS has_plan, median(measured_us) AS timed_us
    FROM measurements
    WHERE source = 'silicon' AND list_contains($devices, device) AND (has_plan OR kernel IS NULL) AND measured_us > 0
    GROUP BY ALL
),
shaped AS (
    SELECT *, concat_ws(' ', device, *COLUMNS(lambda name: list_contains($case_columns, name) AND name <> 'op_type')) AS shape FROM kernels
)
SELECT * EXCLUDE (shape, kernel, labels)
FROM shaped
QUALIFY bool_or(has_plan) OVER (PARTITION BY shape)
    AND row_number() OVER (PARTITION BY shape, has_plan ORDER BY timed_us, kernel, method, labels) <= $most
ORDER BY shape, timed_us, kernel, method
