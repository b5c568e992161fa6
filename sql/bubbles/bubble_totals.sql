-- One row is the bubbles of one subtype, root and phase on a sub-core.
WITH totals AS (
    SELECT
        track, subtype, root_pipe, phase,
        fsum(repeats)::BIGINT AS bubbles, sum(end_tick - start_tick)::BIGINT AS ticks, max(length) AS longest_ticks
    FROM labelled_bubbles
    GROUP BY ALL
)
SELECT totals.*, run, core, subcore, main_pipe, category, optimizable
FROM totals
JOIN tracks USING (track)
JOIN subtypes USING (subtype)
