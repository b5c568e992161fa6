-- One row is a stored bubble at its place in the whole run. One inside the loop stands for many of its stored length.
WITH spans AS (
    SELECT
        labelled_bubbles.*, origin,
        key_of(track, start_tick - origin) AS start_key, key_of(track, end_tick - origin) AS end_key
    FROM labelled_bubbles
    JOIN tracks USING (track)
)
SELECT
    track, run, core, subcore, main_pipe, subtype, root_pipe, phase,
    whole_start + origin AS start_tick, whole_end + origin AS end_tick,
    span.start_tick AS stored_tick,
    CASE WHEN skips_ahead THEN (whole_end - whole_start) / (end_key - start_key) END AS weight,
    CASE WHEN phase = $AT_BODY THEN coalesce(weight, 1) ELSE 1 END AS repeats,
    CASE WHEN phase = $AT_BODY THEN end_key - start_key ELSE whole_end - whole_start END AS length
FROM in_whole_run(spans) AS span
