-- One row is a run with vector instructions, with their counts. The RVEC counts include SIMT; the vf figures do not.
WITH instructions AS (
    SELECT
        run,
        sum(events) FILTER (coalesce(simt_unit, unit_name) = 'RVECEX') AS rvecex_count,
        sum(events) FILTER (coalesce(simt_unit, unit_name) = 'RVECLD') AS rvecld_count,
        sum(events) FILTER (coalesce(simt_unit, unit_name) = 'RVECST') AS rvecst_count,
        sum(events) FILTER (unit_name = 'RVECSU') AS rvecsu_count,
        sum(summed_ticks) FILTER (unit_name = 'RVECSU') AS rvecsu_ticks,
        sum(events) FILTER (unit_name = 'RVECEX') AS simd_executed,
        sum(summed_ticks) FILTER (unit_name = 'RVECEX') AS simd_executed_ticks,
        sum(events) FILTER (pipe = $PUSHQ) AS pushq_count,
        sum(summed_ticks) FILTER (pipe = $PUSHQ) AS pushq_ticks,
        ratio(sum(conflicted_events), sum(conflict_counters)) AS bank_conflict_share,
        sum(events) FILTER (name = 'RV_VMAX') AS rv_vmax,
        sum(events) FILTER (name = 'RV_VCMAX') AS rv_vcmax,
        sum(events) FILTER (name = 'RV_VADD') AS rv_vadd,
        sum(events) FILTER (name = 'RV_VCADD') AS rv_vcadd,
        sum(events) FILTER (name = 'RV_VMUL') AS rv_vmul,
        sum(events) FILTER (name = 'RV_VMULS') AS rv_vmul_s,
        sum(events) FILTER (name = 'RV_VSTUI') AS rv_vstui,
        sum(events) FILTER (name LIKE 'RV_VST%') AS rv_vst
    FROM instruction_counts
    WHERE (pipe = $VECTOR AND kind = $WORK) OR pipe = $PUSHQ
    GROUP BY run
),
simd_calls AS (
    SELECT
        run,
        count(*) AS vf_calls,
        count(DISTINCT pc) AS vf_call_sites,
        list_max(map_values(histogram(pc))) AS vf_max_calls_per_site,
        count(DISTINCT track_of(core, subcore)) AS vf_subcores,
        sum(ticks) AS vf_ticks,
        min(ticks) AS vf_min_ticks,
        max(ticks) AS vf_max_ticks,
        sum(stalls) AS vf_stalls,
        sum(stall_ticks) AS vf_stall_ticks,
        min(vector_calls.exec_ipc) AS vf_min_exec_ipc,
        round(avg(exec_ipc), 6) AS exec_ipc,
        round(avg(ldst_ipc), 6) AS ldst_ipc,
        round(avg(scalar_ipc), 6) AS vf_scalar_ipc
    FROM vector_calls
    WHERE NOT is_simt
    GROUP BY run
),
simt_calls AS (
    SELECT
        run,
        round(avg(exec_ipc), 6) AS simt_exec_ipc,
        round(avg(ldst_ipc), 6) AS simt_ldst_ipc,
        round(avg(branch_ipc), 6) AS simt_branch_ipc
    FROM vector_calls
    WHERE is_simt
    GROUP BY run
)
SELECT
    *,
    (coalesce(rvecld_count, 0) + coalesce(rvecst_count, 0)) / rvecex_count AS ub_traffic_ratio,
    vf_calls / vf_subcores AS vf_calls_per_subcore,
    vf_ticks / vf_calls AS vf_mean_ticks,
    vf_stall_ticks / vf_ticks AS vf_stall_ratio,
    rvecsu_ticks / vf_ticks AS rvecsu_overhead_ratio,
    pushq_ticks / vf_ticks AS pushq_overhead_ratio,
    simd_executed / vf_calls AS rvecex_per_call,
    simd_executed_ticks / vf_calls AS rvecex_ticks_per_call
FROM instructions
LEFT JOIN simd_calls USING (run)
LEFT JOIN simt_calls USING (run)
