-- A run that skips ahead is stored as a shorter one. Its bubbles are labelled on that timeline; the files of this
-- folder then replace the tables of the same names with the whole run's sums.

CREATE OR REPLACE TEMP MACRO whole_tick(stretch, key) AS stretch.whole_tick + round((key - stretch.key) * stretch.slope)::BIGINT;

-- Spans (start_key, end_key) of tracks, with the ticks of both ends in the whole run.
CREATE OR REPLACE TEMP MACRO in_whole_run(spans) AS TABLE
    SELECT
        span.*, whole_tick(opening, start_key) AS whole_start, whole_tick(closing, end_key) AS whole_end,
        opening.skips_ahead
    FROM query_table(spans) AS span
    ASOF JOIN track_stretches AS opening ON start_key >= opening.key
    ASOF JOIN track_stretches AS closing ON end_key >= closing.key;
