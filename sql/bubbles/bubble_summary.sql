-- One row is the bubbles of one subtype and root pipe on a run's cube sub-cores, or on its vector ones.
WITH sides AS (
    SELECT run, main_pipe, count(*) AS subcores, sum(window_ticks) AS window_ticks FROM core_metrics GROUP BY ALL
)
SELECT
    run, main_pipe, category, subtype, root_pipe, optimizable,
    main_pipe = leading_pipe AS is_leading,
    sum(bubbles)::BIGINT AS bubbles,
    sum(ticks)::BIGINT AS bubble_ticks,
    max(longest_ticks) AS longest_ticks,
    sum(ticks) / subcores AS ticks_per_subcore,
    sum(ticks) / window_ticks AS share,
    row_number() OVER (ORDER BY run, main_pipe, bubble_ticks DESC, subtype, root_pipe) AS position
FROM bubble_totals
JOIN sides USING (run, main_pipe)
JOIN (SELECT run, main_pipe AS leading_pipe FROM leading_sides) USING (run)
GROUP BY run, main_pipe, category, subtype, root_pipe, optimizable, leading_pipe, subcores, window_ticks
ORDER BY position
