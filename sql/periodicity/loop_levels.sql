-- One row is a level of a sub-core's loop nest. Level 1 is the stalls, and each further one the breaks of the level
-- below. No PC is used, so unrolling changes nothing.
WITH first_level AS MATERIALIZED (FROM intervals_between(stalls)),
first_breaks AS (SELECT track, tick, ordinal FROM first_level WHERE opens_break ORDER BY ordinal),
second_level AS MATERIALIZED (FROM intervals_between(first_breaks)),
second_breaks AS (SELECT track, tick, ordinal FROM second_level WHERE opens_break ORDER BY ordinal),
levels AS (
    SELECT 1 AS level, * FROM first_level
    UNION ALL SELECT 2, * FROM second_level
    UNION ALL SELECT 3, * FROM intervals_between(second_breaks)
),
totals AS (
    SELECT
        track, level, count(*) AS intervals, sum(ticks)::BIGINT AS span_ticks,
        sum(is_regular::INTEGER)::BIGINT AS repeats,
        sum(CASE WHEN is_regular THEN ticks END)::BIGINT AS regular_ticks,
        sum(CASE WHEN is_regular THEN ticks::HUGEINT * ticks END) AS squares,
        max(CASE WHEN is_regular THEN instructions END) AS instructions
    FROM levels
    GROUP BY ALL
)
SELECT
    * EXCLUDE (squares),
    regular_ticks / repeats AS period_ticks,
    sqrt(greatest(squares / repeats - period_ticks * period_ticks, 0)) / period_ticks AS phase_spread,
    repeats / intervals AS regular_share
FROM totals
