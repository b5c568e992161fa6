-- One row is a pair whose plan changed. Columns that only label a plan, or follow from the others, are left out.
WITH plans AS (
    SELECT
        sweep, run_id,
        concat(plan_branch, ' ', plan_base_m, 'x', plan_base_n, 'x', plan_base_k) AS outline,
        COLUMNS(lambda name: starts_with(name, 'plan_') AND name[6:] NOT IN (
            'case_id', 'npu', 'op', 'note', 'core_map', 'split_b', 'm_cnt', 'n_cnt', 'b_core', 'l1_form',
            'workspace_bytes', 'tail_m_cnt', 'tail_n_cnt', 'tail_block_cnt', 'tail_wave_num', 'out_dtype_bytes'
        ))::VARCHAR
    FROM run_plans
    SEMI JOIN timings USING (sweep, run_id)
),
fields AS (UNPIVOT plans ON COLUMNS('^plan_') INTO NAME field VALUE setting)
SELECT
    item, is_own, before.outline AS old_plan, after.outline AS new_plan,
    list(
        concat(before.field[6:], ' ', before.setting, ' -> ', after.setting)
        ORDER BY before.field <> 'plan_branch', before.field
    ) AS settings
FROM pairs
JOIN fields AS before ON before.sweep = $old AND before.run_id = o.run_id
JOIN fields AS after ON after.sweep = $new AND after.run_id = n.run_id AND after.field = before.field
WHERE before.setting <> after.setting
GROUP BY ALL
