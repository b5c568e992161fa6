-- A step of a loop is a tick and a mnemonic.
CREATE OR REPLACE MACRO step_of(tick, op) AS tick * (1 << 20) + op;
CREATE OR REPLACE MACRO step_tick(step) AS step >> 20;
CREATE OR REPLACE MACRO step_op(step) AS step & ((1 << 20) - 1);

-- From points (track, tick, ordinal) in order, one row for each interval between neighbours. It is regular if it holds
-- as many main-pipe instructions as the track's median interval, and lasts about as long. A run of irregular intervals
-- is a break, where an outer loop may turn.
CREATE OR REPLACE MACRO is_like(shape, typical) AS
    owner_of(shape) = owner_of(typical) AND abs(shape - typical) <= $period_tolerance * tick_of(typical);

CREATE OR REPLACE MACRO intervals_between(points) AS TABLE
    WITH shapes AS (
        SELECT
            track, tick, ordinal,
            CASE WHEN track = lag(track) OVER () THEN
                key_of(least(ordinal - lag(ordinal) OVER (), 4000000), tick - lag(tick) OVER ()) END AS shape
        FROM query_table(points)
    ),
    with_previous AS MATERIALIZED (
        SELECT *, lag(shape) OVER () AS previous_shape FROM shapes QUALIFY shape IS NOT NULL
    ),
    medians AS (
        SELECT track, quantile_disc(shape, 0.5) AS typical FROM with_previous GROUP BY track
    )
    SELECT
        track, tick, ordinal, tick_of(shape) AS ticks, owner_of(shape) AS instructions,
        is_like(shape, typical) AS is_regular,
        NOT is_regular AND is_like(previous_shape, typical) AS opens_break
    FROM with_previous
    JOIN medians USING (track);
