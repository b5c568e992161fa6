-- One row is the start of a stretch of a track, with the ticks of the whole run that one of its ticks stands for.
-- A run that is stored whole has one stretch.
SELECT
    key_of(track, coalesce(start_tick, 0)) AS key,
    coalesce(whole_start_tick, 0) AS whole_tick,
    coalesce((whole_end_tick - whole_start_tick) / (end_tick - start_tick), 1) AS slope,
    start_tick IS NOT NULL AS skips_ahead
FROM tracks
LEFT JOIN (SELECT * REPLACE (CASE subcore WHEN 'AIC' THEN $AIC WHEN 'AIV0' THEN $AIV0 ELSE $AIV1 END AS subcore) FROM stretches)
    USING (run, core, subcore)
