-- One row is a run that the page lists, with its place in `cases` or, for ingested data, in `ingested_runs`.
SELECT $sweep AS sweep, run_id, rowid AS row FROM cases
UNION ALL
SELECT $sweep, run_id, rowid FROM ingested_runs WHERE NOT EXISTS (FROM cases)
