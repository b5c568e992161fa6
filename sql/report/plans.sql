-- One row is the row of `cases` in the same place, with the columns of a plan file.
WITH listed AS (SELECT rowid AS place, run_id, case_id AS name FROM cases)
SELECT DISTINCT ON (place) $plan_file_columns
FROM listed
JOIN recommendations ON recommendations.run_id = listed.run_id AND case_id IS NOT DISTINCT FROM name
WHERE sweep = $sweep AND is_pick
ORDER BY place
