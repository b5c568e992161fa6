-- One row is a place where the run's critical sub-core idles: the bubbles of one cause before one instruction.
-- What can be optimised comes first. It reads that sub-core's rows of `bubbles` and the run's of `source_lines`.
WITH places AS (
    SELECT
        subtype, optimizable, blocked_by, root_pipe, pc, op,
        sum(CASE WHEN start_tick > 0 AND pc IS NOT NULL THEN coalesce(weight, 1) ELSE 1 END)::BIGINT AS bubbles,
        sum((end_tick - start_tick) * coalesce(weight, 1))::BIGINT AS ticks,
        arg_max(start_tick, (end_tick - start_tick, -start_tick)) AS longest_at_tick,
        arg_max(evidence, (end_tick - start_tick, -start_tick)) AS evidence
    FROM critical_bubbles
    GROUP BY ALL
)
SELECT places.*, file || ':' || line AS source
FROM places
LEFT JOIN known_lines USING (pc)
ORDER BY optimizable AND ticks >= 0.1 * max(ticks) OVER () DESC, ticks DESC, longest_at_tick
LIMIT 3
