-- One row is a run, with what its instruction counts say. Loads, stores and scalar counts are the leading side's.
WITH counts AS NOT MATERIALIZED (
    SELECT
        instruction_counts.*, unit_name, element_bytes,
        kind = $WORK AND (subcore = $AIC) = (main_pipe = $CUBE) AS leads,
        leads AND pipe = $MTE2 AS is_load,
        leads AND pipe IN ($FIXP, $MTE3) AS is_store,
        leads AND pipe IN ($SCALAR, $SCALARLDST) AS is_scalar,
        kind = $WORK AND pipe = $CUBE AS is_cube
    FROM instruction_counts
    JOIN leading_sides USING (run)
    LEFT JOIN unit_names USING (unit)
    LEFT JOIN element_sizes USING (dtype)
),
common AS (
    SELECT
        run,
        sum(CASE WHEN kind <> $MARK THEN events END) AS instructions,
        sum(CASE WHEN is_cube THEN flops::HUGEINT END)::DOUBLE AS flops,
        max(CASE WHEN is_cube THEN n END) AS mmad_n,
        max(CASE WHEN is_cube THEN element_bytes * m * k END) AS mmad_a_bytes,
        max(CASE WHEN is_cube THEN element_bytes * n * k END) AS mmad_b_bytes,
        max(CASE WHEN is_cube THEN 4.0::DOUBLE * m * n END) AS mmad_c_bytes,
        sum(CASE WHEN is_load THEN events END) AS loads,
        sum(CASE WHEN is_load THEN summed_ticks END) AS summed_load_ticks,
        sum(CASE WHEN is_load THEN bytes END) AS load_bytes,
        load_bytes / sum(CASE WHEN is_load THEN sized_events END) AS mean_load_bytes,
        sum(CASE WHEN is_store THEN events END) AS stores,
        sum(CASE WHEN is_store THEN bytes END) AS store_bytes,
        store_bytes / sum(CASE WHEN is_store THEN sized_events END) AS mean_store_bytes,
        sum(CASE WHEN pipe = $FIXP AND dst_mem = $GM THEN bytes END) AS cube_to_gm_bytes,
        sum(CASE WHEN pipe = $MTE2 AND subcore <> $AIC THEN bytes END) AS gm_to_vector_bytes,
        sum(CASE WHEN is_scalar THEN events END) AS scalar_instructions,
        sum(CASE WHEN is_scalar THEN events * (name[:2] IN ('LD', 'ST'))::INTEGER END) / scalar_instructions
            AS load_store_ratio
    FROM counts
    GROUP BY run
),
cache AS (
    SELECT
        run,
        sum(events) FILTER (name = 'ICACHE_MISS') AS icache_misses,
        sum(events) FILTER (name = 'ICACHE_REFILL') AS icache_refills,
        sum(summed_ticks) FILTER (name = 'ICACHE_REFILL') AS icache_refill_ticks,
        sum(events) FILTER (name = 'DCACHE_REFILL') AS dcache_refills
    FROM instruction_counts
    WHERE kind = $MARK
    GROUP BY run
),
vector AS (
    SELECT
        run,
        sum(events) FILTER (unit_name = 'RVECEX') AS rvecex_count,
        sum(events) FILTER (unit_name = 'RVECLD') AS rvecld_count,
        sum(events) FILTER (unit_name = 'RVECST') AS rvecst_count,
        sum(events) FILTER (unit_name = 'RVECSU') AS rvecsu_count,
        sum(summed_ticks) FILTER (unit_name = 'RVECSU') AS rvecsu_ticks,
        (coalesce(rvecld_count, 0) + coalesce(rvecst_count, 0)) / rvecex_count AS ub_traffic_ratio,
        ratio(sum(conflicted_events), sum(conflict_counters)) AS bank_conflict_share,
        sum(events) FILTER (name = 'RV_VMAX') AS rv_vmax,
        sum(events) FILTER (name = 'RV_VCMAX') AS rv_vcmax,
        sum(events) FILTER (name = 'RV_VADD') AS rv_vadd,
        sum(events) FILTER (name = 'RV_VCADD') AS rv_vcadd,
        sum(events) FILTER (name = 'RV_VMULS') AS rv_vmul_s,
        sum(events) FILTER (name LIKE 'RV_VST%') AS rv_vst
    FROM instruction_counts
    LEFT JOIN unit_names USING (unit)
    WHERE pipe = $VECTOR AND kind = $WORK
    GROUP BY run
),
calls AS (
    SELECT
        run,
        count(*) AS vf_calls,
        count(DISTINCT pc) AS vf_call_sites,
        count(*) / count(DISTINCT core * 4 + subcore) AS vf_calls_per_subcore,
        sum(ticks) AS vf_ticks,
        min(ticks) AS vf_min_ticks,
        max(ticks) AS vf_max_ticks,
        sum(stalls) AS vf_stalls,
        sum(stall_ticks) / vf_ticks AS vf_stall_ratio,
        round(avg(exec_ipc), 6) AS exec_ipc,
        round(avg(ldst_ipc), 6) AS ldst_ipc,
        round(avg(scalar_ipc), 6) AS vf_scalar_ipc
    FROM vector_calls
    GROUP BY run
)
SELECT *, rvecsu_ticks / vf_ticks AS rvecsu_overhead_ratio, rvecex_count / vf_calls AS rvecex_per_call
FROM common
LEFT JOIN cache USING (run)
LEFT JOIN vector USING (run)
LEFT JOIN calls USING (run)
