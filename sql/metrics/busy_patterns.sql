-- One row is a set of lanes of a track, as bits, with the time in which exactly those were busy.
SELECT track, busy, sum(ticks)::BIGINT AS ticks FROM state_ticks JOIN state_roots USING (state) GROUP BY ALL
