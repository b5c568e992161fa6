-- One row is a stretch in which no pipe of a sub-core works.
SELECT run, core, tick_of(key) AS start_tick, tick_of(key) + ticks AS end_tick
FROM (FROM segments WHERE ticks > $short_gap_ticks AND bubble > 0)
SEMI JOIN (FROM state_roots WHERE busy & ((1 << $ALL) - 1) = 0) USING (state)
JOIN tracks ON track = owner_of(key)
