-- One row is a rule that holds for a run, ranked: rules of an earlier step first, then by what the fix could gain,
-- then in the order of configs/diagnosis_rules.toml, which fills in the list below.
WITH evaluated AS (
    SELECT run, total_ticks, has_events, unnest([$RULES], recursive := true) FROM facts
),
holding AS (
    SELECT *, CASE WHEN gain > 1 THEN 1 ELSE gain END AS gain_share
    FROM evaluated
    JOIN rules USING (rule)
    WHERE holds AND (gain IS NULL OR gain >= $min_gain)
),
not_stopped AS (
    FROM holding
    QUALIFY step <= coalesce(min(step) FILTER (stops) OVER (PARTITION BY run), step)
        AND (NOT is_fallback OR bool_and(is_note) OVER (PARTITION BY run))
        AND NOT list_contains(list(replaces) OVER (PARTITION BY run), rule)
)
SELECT
    run, rule, fits, gain_share, round(gain_share * total_ticks)::BIGINT AS gain_ticks,
    row_number() OVER (
        PARTITION BY run
        ORDER BY CASE WHEN has_events THEN greatest(step, 2) ELSE step END, round(gain_share, 4) DESC NULLS LAST, rule
    )::INTEGER AS rank
FROM not_stopped
ORDER BY run, rank
