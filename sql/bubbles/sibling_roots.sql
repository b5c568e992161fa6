-- One row is a bubble that another sub-core of the same core explains, with the root over there. It is either a wait
-- for that sub-core, or a long gap with no cause of its own during which that sub-core was active.
WITH siblings AS (
    SELECT own.track, arg_max(other.track, then_by(other.finish_tick, other.subcore)) AS sibling
    FROM tracks AS own
    JOIN tracks AS other ON slot_of(own.track) = slot_of(other.track) AND own.main_pipe <> other.main_pipe AND other.computes
    GROUP BY own.track
),
candidates AS (
    SELECT
        gap, start_tick, end_tick, root IS NOT NULL AS is_named,
        coalesce(track_of(slot_of(track), root - $SUBCORE_ROOT), sibling) AS other
    FROM (
        FROM bubble_roots
        WHERE root >= $SUBCORE_ROOT OR (root IS NULL AND wait IS NULL AND end_tick - start_tick > $long_gap_ticks)
    )
    LEFT JOIN siblings USING (track)
    WHERE other IS NOT NULL
),
samples AS (
    SELECT *, key_of(other, start_tick + (end_tick - start_tick) * (2 * sample + 1) // (2 * $sibling_samples)) AS key
    FROM candidates, range($sibling_samples) AS numbers(sample)
),
sampled_roots AS (
    SELECT gap, is_named, other, root, count(*) AS samples
    FROM samples
    ASOF JOIN (SELECT key, state FROM segments SEMI JOIN candidates ON owner_of(key) = other) AS there
        ON samples.key >= there.key
    JOIN state_roots USING (state)
    WHERE owner_of(there.key) = other AND root < $SUBCORE_ROOT
    GROUP BY ALL
)
SELECT gap, subcore_of(other)::TINYINT AS sibling, arg_max(root, then_by(samples, root)) AS sibling_root
FROM sampled_roots
GROUP BY gap, other, is_named
HAVING is_named OR sum(samples) > $long_gap_coverage * $sibling_samples
