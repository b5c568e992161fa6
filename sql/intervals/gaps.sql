-- One row is a gap between the merged intervals of a lane, in order, with the instruction that ends it and the last
-- wait before that. Nested, repeated and touching intervals leave no gap.
--
-- The windows have no ORDER BY of their own: they stream over the one sort, at half the cost of sorting each.
WITH in_order AS (
    FROM lane_entries ORDER BY entry
),
-- A wait that ends together with the one before it only stood in the queue behind it.
without_queued_waits AS (
    FROM in_order
    QUALIFY wait < 0 OR lag(wait, 1, -1) OVER () < 0 OR end_key - lag(end_key) OVER () > $tick_slack
),
with_last_wait AS (
    SELECT
        entry_key(entry) AS start_key, end_key, pc, op,
        lag(wait) OVER () AS last_wait, lag(end_key) OVER () AS wait_end_key, lag(op) OVER () AS wait_op
    FROM without_queued_waits
    QUALIFY wait < 0
),
-- An interval that only extends the one before it opens no gap, and the next row still sees its end.
turning_points AS (
    SELECT
        *, lag(end_key, 1, -1) OVER () AS previous_end_key, lag(op) OVER () AS op_before, row_number() OVER () AS ordinal
    FROM with_last_wait
    QUALIFY previous_end_key NOT BETWEEN start_key AND end_key
),
with_idle_start AS (
    SELECT
        *, greatest(max(previous_end_key) OVER (ROWS UNBOUNDED PRECEDING), start_key - tick_of(start_key)) AS idle_key
    FROM turning_points
)
SELECT
    row_number() OVER ()::INTEGER AS gap,
    owner_of(start_key)::INTEGER AS lane,
    tick_of(idle_key) AS start_tick,
    tick_of(start_key) AS end_tick,
    ordinal::INTEGER AS ordinal,
    end_key = start_key AS closes_lane,
    -- A wait that ended early in the gap does not explain it.
    CASE WHEN last_wait >= 0 AND wait_end_key > idle_key
        AND start_key - wait_end_key <= greatest($release_ticks, (start_key - idle_key) // 2) THEN last_wait END AS wait,
    pc, op, op_before, wait_op
FROM with_idle_start
WHERE start_key > idle_key
