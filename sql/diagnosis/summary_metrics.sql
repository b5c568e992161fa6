-- One row is a run with a vendor summary, with its figures under the names of run_metrics.
WITH entries AS MATERIALIZED (
    SELECT run, value, string_split(key, '.') AS path FROM vendor_summaries WHERE value BETWEEN 0 AND 1e15
),
-- A vector figure is that of the busier of the two vector sub-cores.
utilisations AS (
    SELECT
        run,
        CASE WHEN path[3] LIKE 'AIC%' THEN $CUBE ELSE $VECTOR END AS main_pipe,
        max(value) FILTER (split_part(path[3], '_', 2) IN ('CUBE', 'SIMD', 'SIMT')) AS main_util,
        max(value) FILTER (path[3] LIKE '%SIMT') AS simt_util,
        max(value) FILTER (path[3] LIKE '%MTE1') AS mte1_util,
        max(value) FILTER (path[3] LIKE '%MTE2') AS mte2_util,
        max(value) FILTER (path[3] LIKE '%MTE3') AS mte3_util,
        max(value) FILTER (path[3] LIKE '%FIXP') AS fixp_util,
        max(value) FILTER (path[3] LIKE '%SCALAR') AS scalar_util
    FROM entries
    WHERE path[2] = 'pipeline_util_summary' AND path[4] = 'mean' AND value BETWEEN 0 AND 2
    GROUP BY ALL
),
leading_side AS (
    SELECT DISTINCT ON (run)
        *,
        max(main_util) FILTER (main_pipe = $CUBE) OVER (PARTITION BY run) AS cube_util,
        max(main_util) FILTER (main_pipe = $VECTOR) OVER (PARTITION BY run) AS vector_util,
        busiest(main_pipe, main_util, mte2_util, mte1_util, fixp_util, mte3_util, scalar_util) AS busiest_pipe
    FROM utilisations
    -- A scalar unit that waits for the other side counts as busy, so it decides only where no other pipe is saturated.
    ORDER BY
        run, greatest(main_util, mte1_util, mte2_util, mte3_util, fixp_util) > $bound_util IS TRUE DESC,
        main_util > 0 IS TRUE DESC, scalar_util > $bound_util IS TRUE DESC,
        greatest(main_util, mte1_util, mte2_util, mte3_util, fixp_util) DESC, main_pipe
),
-- The two vector sub-cores give one mean, and the other side's figures are kept separate.
named AS (
    SELECT
        run,
        CASE WHEN path[2] LIKE 'AI%' AND (path[2] LIKE 'AIC%') <> (main_pipe = $CUBE) THEN 'other ' ELSE '' END
            || regexp_replace(array_to_string(path[2:], '.'), '^AI(C|V0|V1)[_.]|_AI(C|V0|V1)_(CUBE|VEC)$$', '', 'g') AS name,
        avg(value) AS value
    FROM entries
    LEFT JOIN leading_side USING (run)
    GROUP BY ALL
),
figures AS (
    SELECT run, map(list(name), list(value)) AS figure FROM named WHERE name IS NOT NULL GROUP BY run
)
SELECT
    run, main_pipe, main_util, simt_util, mte1_util, mte2_util, mte3_util, fixp_util, scalar_util, cube_util, vector_util,
    pipe_in(busiest_pipe) AS dominant_pipe,
    util_in(busiest_pipe) AS dominant_util,
    CASE WHEN main_pipe IS NOT NULL THEN bound_by(busiest_pipe) END AS bound,
    figure['kernel_total_clocks']::BIGINT AS total_ticks,
    figure['ai_core_active']::BIGINT AS active_cores,
    -- Only from a chip: cube cores or vector cores, whichever lead.
    figure['launched_cores']::BIGINT AS launched_cores,
    figure['working_cores']::BIGINT AS working_cores,
    figure['imbalance_ratio'] AS imbalance_ratio,
    roofline_share_of(figure['least_read_us'] * clock_mhz, total_ticks) AS roofline_share,
    1 - coalesce(main_util, 0) AS bubble_density,
    figure['MTE2_vs'] AS mte2_overlap,
    figure['MTE1_vs'] AS mte1_overlap,
    figure['FIXP_vs'] AS fixp_overlap,
    figure['MTE3_vs'] AS mte3_overlap,
    figure['SCALAR_vs'] AS scalar_overlap,
    coalesce(figure['CUBE_vs'], figure['other CUBE_vs']) AS cube_vector_overlap,
    figure['load_store_ratio'] AS load_store_ratio,
    -- The summary's rates are GiB/s of one core. Its mean transaction rate is not a size, so the size is computed.
    2 ** 30 * total_ticks / (coalesce(clock_mhz, 1e3 * figure['frequency_ghz'], $summary_clock_mhz) * 1e6) * active_cores
        AS bytes_per_gbps,
    bytes_per_gbps * ratio(
        coalesce(figure['MTE2_OUT_TO_L1.total_gbps'], figure['MTE2_OUT_TO_UB.total_gbps']),
        coalesce(figure['MTE2_OUT_TO_L1.transaction_count'], figure['MTE2_OUT_TO_UB.transaction_count'])
    ) AS mean_load_bytes,
    bytes_per_gbps * ratio(figure['MTE3_UB_TO_OUT.total_gbps'], figure['MTE3_UB_TO_OUT.transaction_count'])
        AS mean_store_bytes,
    bytes_per_gbps * coalesce(figure['FIXPIPE_L0C_TO_OUT.total_gbps'], figure['other FIXPIPE_L0C_TO_OUT.total_gbps'])
        AS cube_to_gm_bytes,
    bytes_per_gbps * coalesce(figure['MTE2_OUT_TO_UB.total_gbps'], figure['other MTE2_OUT_TO_UB.total_gbps'])
        * (SELECT count(*) FROM entries WHERE entries.run = figures.run AND path[2] LIKE '%OUT_TO_UB' AND path[3] = 'total_gbps')
        AS gm_to_vector_bytes,
    figure['MTE2_OUT_TO_L1.bandwidth_utilization'] AS load_path_util,
    2 ** 30 * figure['MTE2_OUT_TO_L1.total_gbps'] * active_cores / coalesce(chip_gm_bytes_per_s, 1e9 * $summary_gm_gbps)
        AS gm_share,
    figure['icache_refill_count'] AS icache_refills,
    figure['icache_refill_ticks'] AS icache_refill_ticks,
    figure['ub_traffic_ratio'] AS ub_traffic_ratio,
    figure['SIMD_ExecIPC'] AS exec_ipc,
    figure['SIMD_LdStIPC'] AS ldst_ipc,
    figure['vf_executions_per_core'] AS vf_calls_per_subcore,
    figure['vf_stall_ratio'] AS vf_stall_ratio,
    figure['rvecsu_overhead_ratio'] AS rvecsu_overhead_ratio,
    figure['rvecex_per_vf'] AS rvecex_per_call,
    figure['pattern_signals.rv_vmax'] AS rv_vmax,
    figure['pattern_signals.rv_vcmax'] AS rv_vcmax,
    figure['pattern_signals.rv_vadd'] AS rv_vadd,
    figure['pattern_signals.rv_vcadd'] AS rv_vcadd,
    figure['pattern_signals.rv_vmul_s'] AS rv_vmul_s,
    figure['pattern_signals.rv_vst'] AS rv_vst
FROM figures
JOIN run_settings USING (run)
LEFT JOIN leading_side USING (run)
