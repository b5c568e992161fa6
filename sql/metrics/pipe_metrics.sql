-- One row is a pipe of a sub-core. Busy time is the union of its work; waits are idle.
WITH counted AS (
    SELECT
        track, pipe,
        coalesce(sum(events) FILTER (kind = $WORK), 0)::BIGINT AS instructions,
        coalesce(sum(events) FILTER (kind = $WAIT), 0)::BIGINT AS waits,
        sum(bytes) FILTER (kind = $WORK)::BIGINT AS bytes
    FROM instruction_counts
    WHERE kind IN ($WORK, $WAIT) AND pipe <= $PUSHQ
    GROUP BY ALL
),
timed AS (
    SELECT
        track, run, core, subcore, pipe, window_ticks, instructions, waits, bytes,
        sum(ticks * holds(busy, pipe)::INTEGER)::BIGINT AS busy_ticks,
        sum(ticks * holds(busy, main_pipe)::INTEGER)::BIGINT AS main_ticks,
        sum(ticks * (holds(busy, pipe) AND holds(busy, main_pipe))::INTEGER)::BIGINT AS overlap_ticks
    FROM counted
    JOIN tracks USING (track)
    JOIN busy_patterns USING (track)
    GROUP BY ALL
)
SELECT
    run, core, subcore, pipe, instructions, waits, busy_ticks, bytes, overlap_ticks,
    busy_ticks / window_ticks AS utilization,
    ratio(bytes, busy_ticks) AS bytes_per_busy_tick,
    over_union(overlap_ticks, busy_ticks, main_ticks) AS overlap_of_union,
    over_shorter(overlap_ticks, busy_ticks, main_ticks) AS overlap_of_shorter
FROM timed
ORDER BY track, pipe
