-- One row is a sub-core, with the periods and repeats of the whole run. Where the sample's loops over K are shorter,
-- so is every period of a tile or more.
WITH counts AS (
    SELECT
        run, core,
        sum(events) FILTER (pipe = $CUBE) / sum(events) FILTER (pipe = $FIXP) AS tile_steps,
        sum(events / weight) FILTER (pipe = $FIXP) AS stored_tiles,
        sum(events / weight) FILTER (pipe = $CUBE) / stored_tiles AS stored_tile_steps
    FROM instruction_counts
    WHERE kind = $WORK AND weight IS NOT NULL
    GROUP BY run, core
),
shortened AS (
    SELECT run, core, stored_tiles, tile_steps / stored_tile_steps AS depth FROM counts WHERE depth > 1.05
),
factors AS (
    SELECT
        track, run, core, subcore, growth, window_ticks / growth / stored_tiles / 2 AS half_tile_ticks,
        CASE WHEN period_ticks > half_tile_ticks THEN depth ELSE 1 END AS inner_factor,
        CASE WHEN outer_period_ticks > half_tile_ticks THEN depth ELSE 1 END AS outer_factor
    FROM periodicity
    JOIN tracks USING (run, core, subcore)
    LEFT JOIN shortened USING (run, core)
)
SELECT periodicity.* REPLACE (
    period_ticks * inner_factor AS period_ticks,
    (period_instructions * inner_factor)::BIGINT AS period_instructions,
    (repeats * growth / inner_factor)::BIGINT AS repeats,
    outer_period_ticks * outer_factor AS outer_period_ticks
)
FROM periodicity
JOIN factors USING (run, core, subcore)
ORDER BY track
