-- One row is a run whose events are fitted. Past $max_events, families take turns and a long run gives only its
-- opening part, in which every instruction still has its predecessor and those that share its bandwidth.
-- A trace does not say which loads hit L2. `served_by` takes that from the plan, and is unstated where there is none.
WITH capped AS (
    SELECT
        *,
        least(event_count, greatest($max_events // 32, $max_events // count(*) OVER ())) AS kept_events,
        row_number() OVER (PARTITION BY family ORDER BY md5(run_id), run) AS turn
    FROM chosen_runs
    WHERE events_stored IS NOT false
)
SELECT
    run, sweep, run_id, plan_used_core_num AS used_cores,
    total_ticks * kept_events / event_count AS kept_ticks,
    kept_events = event_count AS whole,
    plan_m_cnt * plan_n_cnt > 1 OR least(batch_a, batch_b) < plan_used_core_num AS may_share,
    CASE
        WHEN gm_read_bytes IS NULL THEN 'unstated'
        -- Nor does it show where a row starts, so no run counts whose rows may cross lines.
        WHEN plan_branch <> 'Special' AND NOT list_bool_and([
            length % 256 = 0 OR bit_count(length) = 1
            FOR length IN [if(trans_a, m, k), if(trans_b, k, n), if(trans_a, plan_base_m, 1), if(trans_b, 1, plan_base_n)]
                || [if(trans_a AND NOT trans_b, 1, least(plan_k_l1, k))]
        ]) THEN 'unknown'
        WHEN gm_write_bytes > 0.02 * gm_read_bytes OR (plan_b_l1 > 1 AND plan_merge_b0 = 1) THEN 'unknown'
        WHEN l2_read_bytes <= 0.02 * gm_read_bytes THEN 'GM'
        WHEN gm_read_bytes <= 0.02 * l2_read_bytes THEN 'L2'
        ELSE 'unknown'
    END AS served_by
FROM capped
LEFT JOIN run_plans USING (sweep, run_id)
QUALIFY sum(kept_events) OVER (ORDER BY turn, run) <= $max_events
