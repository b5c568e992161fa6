-- One row is a sub-core, a pipe or a run whose times contradict each other.
SELECT
    run,
    format('core {}: busy {} + bubbles {} is not the window of {} ticks', core, busy_ticks, bubble_ticks, window_ticks)
        AS problem
FROM core_metrics
WHERE busy_ticks + bubble_ticks <> window_ticks OR swept_ticks <> window_ticks
UNION ALL
SELECT run, format('core {}: a pipe is busy for {} of the run', core, utilization)
FROM pipe_metrics
WHERE utilization NOT BETWEEN 0 AND 1 OR overlap_ticks > busy_ticks
UNION ALL
SELECT run, format('core {}: {} ends before it starts', core, name)
FROM instruction_counts
WHERE shortest_ticks < 0
UNION ALL
SELECT run, 'the bubble summary does not add up to the bubbles of the sub-cores'
FROM (SELECT run, bubble_ticks FROM core_metrics UNION ALL SELECT run, -bubble_ticks FROM bubble_summary)
GROUP BY run
HAVING sum(bubble_ticks) <> 0
