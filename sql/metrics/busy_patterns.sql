-- One row is a set of lanes of a track, as bits, with the time in which exactly those were busy, and what the pipes
-- that bring operands were waiting for.
SELECT
    track, busy, sum(ticks)::BIGINT AS ticks,
    releaser_in(state, $MTE1) = $MTE2 AS awaits_load,
    list_has_any([releaser_in(state, $MTE1), releaser_in(state, $MTE2)], [$ON_ISSUE, $ON_UNKNOWN]) AS awaits_issue
FROM state_ticks
JOIN state_roots USING (state)
GROUP BY ALL
