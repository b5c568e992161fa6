-- One row is a case with its final pick, in the order of the sweep's source.
-- `listing` has each case's position there.
SELECT
    pick.* EXCLUDE (is_pick, user_columns),
    run.error  -- Why the pick has no simulated time.
FROM recommendations AS pick
JOIN runs AS run USING (sweep, run_id)
JOIN listing ON listing.case_key = pick.case_key
WHERE pick.is_pick
ORDER BY listing.position
