-- One row is a state of a track, with the time spent in it.
SELECT owner_of(key)::INTEGER AS track, state, sum(ticks)::BIGINT AS ticks FROM segments GROUP BY ALL
