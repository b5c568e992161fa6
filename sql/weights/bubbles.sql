-- One row is a bubble as it is stored, with its weight.
SELECT *
FROM (SELECT * EXCLUDE (weight) FROM bubbles)
JOIN (SELECT run, core, subcore, stored_tick AS start_tick, weight FROM labelled_bubbles)
    USING (run, core, subcore, start_tick)
ORDER BY run, core, subcore, start_tick
