-- One row is a load or a store, with the mean number of them that ran on the chip at the same time, itself included.
-- That is the area under the count of transfers between its two ends, over its length.
WITH edges AS (
    SELECT
        rowid AS command, run, unit = 'load' AS reads,
        unnest([end_tick - cost_ticks, end_tick]) AS tick, unnest([1, -1]) AS step
    FROM commands
    WHERE unit IN ('load', 'store') AND cost_ticks > 0
),
areas AS (
    SELECT command, tick, step, (tick * sum(step) OVER so_far - sum(step * tick) OVER so_far)::BIGINT AS area
    FROM edges
    WINDOW so_far AS (PARTITION BY run, reads ORDER BY tick ROWS UNBOUNDED PRECEDING)
)
SELECT command, sum(step * area) / sum(step * tick) AS sharers
FROM areas
GROUP BY command
