-- One row is a pair whose plan changed. Columns that only label a plan, or follow from the others, are left out.
WITH sides AS (
    SELECT item, is_own, false AS is_new, $old AS sweep, o.run_id AS run_id FROM pairs
    UNION ALL
    SELECT item, is_own, true, $new, n.run_id FROM pairs
),
plans AS (
    SELECT
        item, is_own, is_new,
        concat(plan_branch, ' ', plan_base_m, 'x', plan_base_n, 'x', plan_base_k) AS outline,
        COLUMNS(lambda name: starts_with(name, 'plan_') AND name[6:] NOT IN (
            'case_id', 'npu', 'op', 'note', 'core_map', 'split_b', 'm_cnt', 'n_cnt', 'b_core', 'l1_form',
            'workspace_bytes', 'tail_m_cnt', 'tail_n_cnt', 'tail_block_cnt', 'tail_wave_num', 'out_dtype_bytes'
        ))::VARCHAR
    FROM sides
    JOIN run_plans USING (sweep, run_id)
),
-- Grouped, not joined: the planner would join the two sides on the field's name first.
fields AS (
    SELECT
        item, is_own, field[6:] AS field,
        min(setting) FILTER (NOT is_new) AS before, min(setting) FILTER (is_new) AS after,
        min(outline) FILTER (NOT is_new) AS old_plan, min(outline) FILTER (is_new) AS new_plan
    FROM (UNPIVOT plans ON COLUMNS(* EXCLUDE (item, is_own, is_new, outline)) INTO NAME field VALUE setting)
    GROUP BY ALL
)
SELECT
    item, is_own, old_plan, new_plan,
    list(concat(field, ' ', before, ' -> ', after) ORDER BY field <> 'branch', field) AS settings
FROM fields
WHERE before <> after
GROUP BY ALL
