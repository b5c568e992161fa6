-- One row is a sub-core, with the shortest repeat of its stalls and the next longer one; or, where it has too few
-- stalls, with the shortest repeat of its instructions.
WITH judged AS (
    SELECT
        *,
        repeats >= $min_repeats AND regular_share >= $periodic_share
            AND regular_ticks >= $nested_share * max(span_ticks) OVER (PARTITION BY track) AS is_steady
    FROM loop_levels
),
-- An outer loop's stall interrupts the inner loop once a turn, so an inner level may be less regular.
repeating AS (
    FROM judged
    QUALIFY is_steady OR (repeats >= $min_repeats AND regular_share > $nested_share
        AND level < max(CASE WHEN is_steady THEN level END) OVER (PARTITION BY track))
),
periods AS (
    SELECT
        track,
        arg_min(period_ticks, level) AS period_ticks,
        arg_min(instructions, level) AS period_instructions,
        arg_min(repeats, level) AS repeats,
        arg_min(phase_spread, level) AS phase_spread,
        arg_min(period_ticks, level, 2)[2] AS outer_period_ticks,
        true AS stalls_repeat
    FROM repeating
    GROUP BY track
    UNION ALL BY NAME
    FROM instruction_loops
)
SELECT
    run, core, subcore,
    CASE
        WHEN greatest(lead_in_ticks, tail_ticks) > CASE
            WHEN stalls_repeat THEN bubble_ticks - lead_in_ticks - tail_ticks
            WHEN stall_count = 0 THEN $edge_share * window_ticks
            ELSE $edge_share * bubble_ticks END
        THEN CASE WHEN lead_in_ticks >= tail_ticks THEN 'cold_start_dominant' ELSE 'tail_dominant' END
        WHEN stalls_repeat THEN 'periodic'
        WHEN stall_count = 0 THEN 'stall_free'
        WHEN intervals >= $min_repeats THEN 'sporadic'
        ELSE 'too_few_repeats'
    END AS pattern,
    period_ticks, period_instructions, coalesce(repeats, 0) AS repeats, phase_spread, outer_period_ticks
FROM core_metrics
LEFT JOIN periods USING (track)
LEFT JOIN (SELECT track, intervals FROM loop_levels WHERE level = 1) USING (track)
ORDER BY track
