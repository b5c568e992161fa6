-- A row is one slice of a Chrome trace: an event or a bubble of run $run_id, by process, track and start.
--   process           from 1, one for each sub-core
--   track             index into $tracks, whose first is the bubbles
--   start_ns, end_ns  rounded once, so that slices which touch in ticks do not overlap in the viewer
--   opening           its JSON object, up to the thread id
WITH places AS (
    SELECT pc, any_value(label) AS label
    FROM (
        SELECT pc, label FROM pc_labels
        UNION ALL
        SELECT pc, concat_ws(':', file, line) FROM source_lines WHERE run_id = $run_id
    )
    GROUP BY pc
),
slices AS (
    SELECT
        core, subcore, list_position($tracks, pipe) - 1 AS track, start_tick, end_tick, pc, op, kind, waits_for,
        "bytes", "rows", m, n, k, src_mem, dst_mem, dtype,
        -- concat drops a part whose value is null.
        concat(
            ',"waits_for_subcore":' || to_json(waits_for_subcore), ',"unit":' || to_json(unit),
            ',"bank_conflicts":' || bank_conflicts, ',"weight":' || weight
        ) AS details
    FROM events
    WHERE run_id = $run_id
    UNION ALL BY NAME
    SELECT
        core, subcore, 0 AS track, start_tick, end_tick, pc, subtype AS op, 'bubble' AS kind,
        concat(
            ',"category":' || to_json(category), ',"blocked_by":' || to_json(blocked_by),
            ',"root_pipe":' || to_json(root_pipe), ',"evidence":' || to_json(evidence),
            ',"optimizable":' || to_json(optimizable), ',"weight":' || round(weight, 2)
        ) AS details
    FROM bubbles
    WHERE run_id = $run_id
),
-- Sorting comes before the text is made, which is several times larger.
ordered AS (
    SELECT * EXCLUDE (core, subcore), core::BIGINT * len($subcores) + list_position($subcores, subcore) AS process
    FROM slices LEFT JOIN places USING (pc)
    WHERE $cores::INTEGER[] IS NULL OR list_contains($cores, core)
    ORDER BY process, track, start_tick, end_tick, pc
)
SELECT
    process,
    track,
    round(start_tick * 1000 / $clock_mhz)::BIGINT AS start_ns,
    round(end_tick * 1000 / $clock_mhz)::BIGINT AS end_ns,
    concat(
        '{"ph":"X","name":', to_json(concat_ws(' for ', coalesce(op, kind), waits_for)), ',"cat":"', kind,
        '","ts":', start_ns * 0.001, ',"dur":', (end_ns - start_ns) * 0.001,
        ',"args":{"start_tick":', start_tick, ',"end_tick":', end_tick, details,
        ',"bytes":' || "bytes", ',"rows":' || "rows", ',"src_mem":' || to_json(src_mem),
        ',"dst_mem":' || to_json(dst_mem), ',"m":' || m, ',"n":' || n, ',"k":' || k, ',"dtype":' || to_json(dtype),
        ',"pc":"0x' || lower(hex(pc)) || '"', ',"source":' || to_json(label),
        '},"pid":', process, ',"tid":'
    ) AS opening
FROM ordered
