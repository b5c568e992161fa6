-- One row is a vector sub-core whose core also has cube work.
SELECT vector.track, cube.track AS cube_track, vector.origin, vector.window_ticks
FROM tracks AS vector
JOIN tracks AS cube ON cube.track = track_of(slot_of(vector.track), $AIC)
WHERE vector.main_pipe = $VECTOR AND vector.computes AND cube.computes
