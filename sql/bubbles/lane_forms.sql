-- One row is a form of event, in order, with the lane on which its work runs or its wait blocks. An event that is
-- shorter than `shortest_ticks` is left out. Of waits that end together, the one of the highest `turn` comes last.
WITH judged AS (
    SELECT
        *,
        kind = $WAIT AND (waits_for IS DISTINCT FROM $ALL OR waits_for_subcore <> subcore) IS TRUE AS blocks,
        CASE WHEN NOT blocks OR pipe <= $FIXP THEN pipe WHEN pipe = $PUSHQ THEN $VECTOR ELSE $SCALAR END AS lane
    FROM forms
    LEFT JOIN (SELECT track, zero_key FROM tracks) ON track = track_of(slot, subcore)
)
SELECT
    coalesce(zero_key + key_of(lane, 0), 0) AS lane_key,
    CASE WHEN blocks THEN $issue_gap_ticks + 1 WHEN kind = $WORK THEN 1 ELSE key_of(1 << 22, 0) END AS shortest_ticks,
    CASE WHEN blocks THEN least(waits_for, 6) ELSE 7 END::TINYINT AS turn,
    CASE
        WHEN NOT blocks THEN NULL
        WHEN waits_for_subcore <> subcore THEN wait_of($ON_SUBCORE + waits_for_subcore, coalesce(waits_for, $ALL))
        WHEN waits_for <= $FIXP THEN wait_of(waits_for, waits_for)
        WHEN waits_for = $PUSHQ THEN wait_of($VECTOR, $VECTOR)
        WHEN waits_for IS NOT NULL THEN wait_of($ON_ISSUE, waits_for)
        ELSE wait_of($ON_UNKNOWN, 0)
    END::SMALLINT AS wait
FROM judged
ORDER BY form
