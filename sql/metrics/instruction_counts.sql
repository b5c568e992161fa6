-- One row is the events of one form: a mnemonic on one pipe of a sub-core. Whatever needs no timeline reads these rows.
WITH totals AS (
    SELECT
        form,
        count(*) AS events,
        sum(end_tick - start_tick)::BIGINT AS summed_ticks,
        min(end_tick - start_tick) AS shortest_ticks,
        min(start_tick) AS first_tick,
        max(end_tick) AS last_tick,
        sum(bytes)::BIGINT AS bytes,
        count(bytes) AS sized_events,
        2 * sum(m::DOUBLE * n * k) AS flops,
        max(m) AS m,
        max(n) AS n,
        max(k) AS k,
        count(nullif(bank_conflicts, 0)) AS conflicted_events,
        count(bank_conflicts) AS conflict_counters
    FROM events
    GROUP BY form
)
SELECT
    run, core, track_of(slot, subcore) AS track, name, is_vector_function, simt_unit, unit_name,
    coalesce(lane, CASE WHEN kind = $WAIT AND waits_for = $ALL THEN $CROSS_CORE_LANE END) AS condition_lane,
    forms.* EXCLUDE (slot),
    totals.* EXCLUDE (form) REPLACE (first_tick - origin AS first_tick, last_tick - origin AS last_tick)
FROM totals
JOIN forms USING (form)
JOIN slots USING (slot)
JOIN run_windows USING (run)
LEFT JOIN op_roles USING (op)
LEFT JOIN unit_names USING (unit)
