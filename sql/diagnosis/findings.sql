-- One row is a rule that holds for a run, ranked: rules of an earlier step first, then by what the fix could gain,
-- then in the order of configs/diagnosis_rules.toml, which fills in the lists below with an item for each rule.
WITH evaluated AS (
    SELECT
        run, total_ticks, has_events, roofline_share, main_work, mte1_work, mte2_work, knock_on, retiling_knock_on,
        [$WHEN] AS conditions, [$GAIN]::DOUBLE[] AS stalls, [$FITS] AS fitting, [$OPTIONS] AS options
    FROM facts
),
-- `stall` is the idle time that the fix removes. No fix gets below the roofline, or the work that it leaves as it is.
matched AS (
    SELECT
        run, total_ticks, has_events, rule, step, stops, is_fallback, is_note, is_always_reported, replaces,
        stalls[rule + 1] AS stall, fitting[rule + 1] AS fits, options[rule + 1] AS possible,
        1 - least(1, greatest(
            0, roofline_share, CASE WHEN keeps_main THEN main_work END,
            CASE WHEN keeps_mte1 THEN mte1_work END, CASE WHEN keeps_mte2 THEN mte2_work END
        )) AS room,
        CASE WHEN keeps_main OR keeps_mte1 OR keeps_mte2 THEN knock_on ELSE retiling_knock_on END AS knock_on
    FROM evaluated
    CROSS JOIN rules
    WHERE conditions[rule + 1]
),
holding AS (
    SELECT
        *,
        CASE WHEN stall IS NOT NULL THEN least(stall, room) END AS direct_gain,
        CASE WHEN stall IS NOT NULL THEN least(stall + coalesce(knock_on, 0), room) END AS gain_share
    FROM matched
    WHERE direct_gain IS NULL OR direct_gain >= $min_gain OR is_always_reported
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
