-- One row is a rule that holds for a run, ranked: rules of an earlier step first, then by what the fix could gain,
-- then in the order of configs/diagnosis_rules.toml, which fills in the list below.
WITH evaluated AS (
    SELECT run, total_ticks, has_events, roofline_share, unnest([$RULES], recursive := true) FROM facts
),
-- `stall` is the idle time that the fix removes. No fix gets below the roofline, or the work that it leaves as it is.
holding AS (
    SELECT
        *,
        1 - least(greatest(0, roofline_share, kept_work), 1) AS room,
        CASE WHEN stall IS NOT NULL THEN least(stall, room) END AS direct_gain,
        CASE WHEN stall IS NOT NULL THEN least(stall + coalesce(knock_on, 0), room) END AS gain_share
    FROM evaluated
    JOIN rules USING (rule)
    WHERE holds AND (direct_gain IS NULL OR direct_gain >= $min_gain OR is_always_reported)
),
not_stopped AS (
    FROM holding
    QUALIFY step <= coalesce(min(step) FILTER (stops) OVER (PARTITION BY run), step)
        AND (NOT is_fallback OR bool_and(is_note) OVER (PARTITION BY run))
        AND NOT list_contains(list(replaces) OVER (PARTITION BY run), rule)
)
SELECT
    run, rule, fits, possible, gain_share, round(gain_share * total_ticks)::BIGINT AS gain_ticks,
    row_number() OVER (
        PARTITION BY run
        ORDER BY
            CASE WHEN has_events THEN greatest(step, 2) ELSE step END,
            round(direct_gain, 4) DESC NULLS LAST, round(stall, 4) DESC, rule
    )::INTEGER AS rank
FROM not_stopped
ORDER BY run, rank
