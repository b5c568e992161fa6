-- One row is a sub-core, with the repeats of the whole run.
SELECT periodicity.* REPLACE ((repeats * growth)::BIGINT AS repeats)
FROM periodicity
JOIN tracks USING (run, core, subcore)
ORDER BY track
