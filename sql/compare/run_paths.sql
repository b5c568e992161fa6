-- One row is an ingested run, with its path below the folder that was ingested. Without the time stamps that the
-- simulators put into their folders' names, that path is the same from one night to the next.
WITH given AS (SELECT sweep, unnest(string_split(coalesce(origin, ''), ', ')) AS path FROM sweeps WHERE kind <> 'sweep'),
holding AS (
    SELECT given.sweep, string_split(path, '/') AS parts
    FROM given
    SEMI JOIN runs ON runs.sweep = given.sweep AND starts_with(origin, path)
),
tops AS (
    SELECT
        sweep, min(parts) AS low, max(parts) AS high,
        list_position([coalesce(low[part] = high[part], false) FOR part IN range(1, len(low) + 2)], false) AS first_own
    FROM holding
    GROUP BY sweep
)
SELECT
    sweep, run_id, array_to_string(string_split(origin, '/')[coalesce(first_own, 1):], '/') AS path,
    regexp_replace(path, 'OPPROF_\d+_[A-Za-z0-9]+|(npusim|cannsim)_\d{8,}', '*', 'g') AS stable_path,
    coalesce(nullif(path, ''), parse_filename(origin)) AS short_origin
FROM runs
SEMI JOIN given USING (sweep)
LEFT JOIN tops USING (sweep)
