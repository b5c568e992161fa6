-- One row is a call of a vector function. It stalls in every tick in which none of its instructions starts.
WITH calls AS MATERIALIZED (
    SELECT
        run, core, track, pc, end_tick - start_tick AS ticks,
        key_of(track, start_tick - origin) AS start_key, key_of(track, end_tick - origin) AS end_key
    FROM (FROM events WHERE kind = $SYNC) AS events
    SEMI JOIN (FROM op_roles WHERE is_vector_function) USING (op)
    JOIN tracks ON track = track_of(slot, events.subcore)
),
issue_ticks AS (
    SELECT
        key_of(track, start_tick - origin) AS key,
        count(*) FILTER (coalesce(simt_unit, unit_name) = 'RVECEX') AS executed,
        count(*) FILTER (coalesce(simt_unit, unit_name) IN ('RVECLD', 'RVECST')) AS moved,
        count(*) FILTER (simt_unit = 'BRANCH') AS branched,
        bool_or(simt_unit IS NOT NULL) AS is_simt,
        count(*) FILTER (unit_name = 'RVECSU') AS set_up
    FROM (FROM events WHERE pipe = $VECTOR AND kind = $WORK) AS events
    JOIN (FROM tracks SEMI JOIN calls USING (track)) ON track = track_of(slot, events.subcore)
    LEFT JOIN unit_names USING (unit)
    LEFT JOIN op_roles USING (op)
    GROUP BY key
),
with_pause AS (
    SELECT *, key - lag(key, 1, -2) OVER (ORDER BY key) > 1 AS follows_pause FROM issue_ticks
),
-- A call's span includes its time in the queue, so an instruction belongs to the first call that ends after it.
by_call AS (
    SELECT
        end_key, count(*) AS issue_ticks, sum(executed) AS executed, sum(moved) AS moved, sum(set_up) AS set_up,
        sum(branched) AS branched, bool_or(is_simt) AS is_simt,
        count(*) FILTER (follows_pause AND key > start_key) + (max(key) + 1 < end_key)::INTEGER AS stalls
    FROM with_pause
    ASOF JOIN calls ON key < end_key
    WHERE key >= start_key
    GROUP BY end_key
)
SELECT
    run, core, subcore_of(track) AS subcore, pc, ticks, ticks - issue_ticks AS stall_ticks, stalls, is_simt,
    executed / ticks AS exec_ipc, moved / ticks AS ldst_ipc, set_up / ticks AS scalar_ipc, branched / ticks AS branch_ipc
FROM calls
JOIN by_call USING (end_key)
