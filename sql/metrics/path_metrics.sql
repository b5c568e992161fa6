-- One row is a data path of a run: the transfers of one pipe between two memories, over all cores.
SELECT
    run, subcore, pipe, src_mem, dst_mem,
    sum(events)::BIGINT AS transfers,
    sum(bytes)::BIGINT AS bytes,
    sum(bytes) / sum(sized_events) AS mean_bytes,
    sum(bytes) / any_value(window_ticks) / count(DISTINCT core) AS bytes_per_core_tick,
    bytes_per_core_tick / CASE WHEN pipe = $MTE1 THEN $l0_path_bytes ELSE $path_bytes END AS bandwidth_utilization,
    sum(bytes) / any_value(window_ticks) * any_value(clock_mhz) / 1000 AS gbps
FROM instruction_counts
JOIN run_windows USING (run)
JOIN run_settings USING (run)
WHERE kind = $WORK AND pipe IN ($MTE1, $MTE2, $MTE3, $FIXP) AND window_ticks > 0
GROUP BY run, subcore, pipe, src_mem, dst_mem
ORDER BY ALL
