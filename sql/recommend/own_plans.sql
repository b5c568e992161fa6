-- One row is one of the user's own plans beside its case's pick: the $rows that lose the most, infeasible ones first.
SELECT
    own.*,
    pick.plan_branch AS pick_branch,
    pick.sim_us AS pick_us,
    coalesce(own.sim_us / pick.sim_us, own.t_total / pick.t_total) AS slowdown
FROM recommendations AS own
JOIN recommendations AS pick ON pick.case_key = own.case_key AND pick.is_pick
WHERE own.is_user_plan
ORDER BY slowdown DESC NULLS FIRST, own.case_id, own.run_id
LIMIT $rows
