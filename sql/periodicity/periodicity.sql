-- One row is a sub-core, with the shortest repeat of its stalls and the next longer one.
WITH judged AS (
    SELECT
        *,
        repeats >= $min_repeats AND regular_share >= $periodic_share
            AND regular_ticks >= $nested_share * max(span_ticks) OVER (PARTITION BY track) AS is_steady
    FROM loop_levels
),
-- An outer loop's stall breaks the inner rhythm once a turn, so less of an inner level need be regular.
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
        arg_min(period_ticks, level, 2)[2] AS outer_period_ticks
    FROM repeating
    GROUP BY track
)
SELECT
    run, core, subcore,
    CASE
        WHEN greatest(lead_in_ticks, tail_ticks) > CASE
            WHEN period_ticks IS NULL THEN $edge_share * bubble_ticks
            ELSE bubble_ticks - lead_in_ticks - tail_ticks END
        THEN CASE WHEN lead_in_ticks >= tail_ticks THEN 'cold_start_dominant' ELSE 'tail_dominant' END
        WHEN period_ticks IS NOT NULL THEN 'periodic'
        WHEN intervals >= $min_repeats THEN 'sporadic'
        ELSE 'too_few_repeats'
    END AS pattern,
    period_ticks, period_instructions, coalesce(repeats, 0) AS repeats, phase_spread, outer_period_ticks
FROM core_metrics
LEFT JOIN periods USING (track)
LEFT JOIN (SELECT track, intervals FROM loop_levels WHERE level = 1) USING (track)
ORDER BY track
