-- One row is an idle stretch of a main pipe, as it is stored.
SELECT
    labelled_bubbles.* EXCLUDE (track, main_pipe, ordinal, length, repeats, phase),
    (SELECT list(category ORDER BY subtype) FROM subtypes)[subtype + 1] AS category,
    (SELECT list(optimizable ORDER BY subtype) FROM subtypes)[subtype + 1] AS optimizable,
    NULL::DOUBLE AS weight
FROM labelled_bubbles
