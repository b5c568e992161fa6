-- One row is a bubble of either side of a pair in vector_pairs, on the vector sub-core's track.
SELECT
    key_of(pair, start_tick - origin) AS start_key, key_of(pair, end_tick - origin) AS end_key, 1 << main_pipe AS bits
FROM labelled_bubbles
JOIN (SELECT track AS pair, unnest([track, cube_track]) AS track, origin FROM vector_pairs) USING (track)
