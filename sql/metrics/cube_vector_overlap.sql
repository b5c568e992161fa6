-- One row is a vector sub-core whose core also has cube work, with the time in which both compute.
WITH either_idle AS (
    SELECT owner_of(key) AS track, sum(ticks) AS ticks FROM swept_pairs WHERE bits <> 0 GROUP BY ALL
)
SELECT track, cube_track, (window_ticks - coalesce(ticks, 0))::BIGINT AS overlap_ticks
FROM vector_pairs
LEFT JOIN either_idle USING (track)
