-- One row is a sub-core, with its times in the whole run, and how many times longer that is than the stored one.
WITH work AS (SELECT track, key_of(track, first_tick) AS start_key, key_of(track, last_tick) AS end_key FROM tracks),
idling AS (SELECT track, key_of(track, done_tick) AS start_key, key_of(track, window_ticks) AS end_key FROM tracks)
SELECT
    tracks.* REPLACE (
        active.whole_start AS first_tick, active.whole_end AS last_tick,
        done.whole_start AS done_tick, done.whole_end AS window_ticks
    ),
    coalesce(ratio(done.whole_end, tracks.window_ticks), 1) AS growth
FROM tracks
JOIN in_whole_run(work) AS active USING (track)
JOIN in_whole_run(idling) AS done USING (track)
