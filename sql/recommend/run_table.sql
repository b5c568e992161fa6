-- One row is a row of the table $table, with the case and plan of its run in front.
WITH labels AS (
    SELECT position, sweep, case_id, family, variant, rank, is_pick, is_vendor, is_user_plan, plan_branch, run_id
    FROM recommendations
    JOIN listing USING (case_key)
),

labelled AS (
    SELECT * FROM labels JOIN query_table($table) USING (sweep, run_id) ORDER BY ALL
)

SELECT * EXCLUDE (position) FROM labelled
