-- One row is a busy stretch of a pipe, or a bubble, on the core that finishes last in one of the worst runs.
-- A long run is cut off after its first stretches and not averaged, so that every gap on the page is a real one.
-- Times are µs, or ticks where the clock is unknown.
WITH on_core AS (
    SELECT run_id, subcore, pipe, kind, start_tick, end_tick
    FROM events
    JOIN worst_runs USING (sweep, run_id)
    WHERE sweep = $sweep AND list_contains($drawn::VARCHAR[], run_id) AND core = critical_core
),
reaching AS (
    SELECT *, max(end_tick) OVER (lane ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reach
    FROM on_core
    WHERE kind = 'work' AND end_tick > start_tick
    WINDOW lane AS (PARTITION BY run_id, subcore, pipe ORDER BY start_tick, end_tick)
),
numbered AS (
    SELECT *, count(*) FILTER (start_tick > reach) OVER (PARTITION BY run_id, subcore, pipe ORDER BY start_tick) AS stretch
    FROM reaching
),
stretches AS (
    SELECT run_id, subcore, pipe, NULL AS subtype, NULL AS root_pipe, min(start_tick) AS start_tick, max(end_tick) AS end_tick
    FROM numbered
    GROUP BY run_id, subcore, pipe, stretch
    UNION ALL
    SELECT run_id, subcore, 'bubbles', subtype, root_pipe, start_tick, end_tick
    FROM bubbles
    JOIN worst_runs USING (sweep, run_id)
    WHERE sweep = $sweep AND list_contains($drawn::VARCHAR[], run_id) AND core = critical_core AND subcore = critical_subcore
),
limits AS (
    SELECT run_id, min(start_tick) AS first_tick, list(start_tick ORDER BY start_tick)[$stretches + 1] AS cut_tick
    FROM stretches
    GROUP BY run_id
)
SELECT
    run_id, subcore, pipe, subtype, root_pipe, cut_tick IS NOT NULL AS is_cut,
    (start_tick - first_tick) / coalesce(clock_mhz, 1) AS start,
    (least(end_tick, cut_tick) - start_tick) / coalesce(clock_mhz, 1) AS length
FROM stretches
JOIN limits USING (run_id)
JOIN worst_runs USING (run_id)
WHERE start_tick < coalesce(cut_tick, end_tick)
ORDER BY run_id, subcore, pipe, start_tick
