-- One row is the whole run's bubbles of one subtype, root and phase on a sub-core.
SELECT
    track, subtype, root_pipe, phase,
    fsum(repeats)::BIGINT AS bubbles, sum(end_tick - start_tick)::BIGINT AS ticks, max(length) AS longest_ticks,
    run, core, subcore, main_pipe, category, optimizable
FROM labelled_bubbles
JOIN subtypes USING (subtype)
GROUP BY ALL
