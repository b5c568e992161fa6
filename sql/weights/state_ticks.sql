-- One row is a state of a track, with the time that the whole run spends in it.
WITH spans AS (SELECT key AS start_key, key + ticks AS end_key, state FROM segments)
SELECT owner_of(start_key)::INTEGER AS track, state, sum(whole_end - whole_start)::BIGINT AS ticks
FROM in_whole_run(spans)
GROUP BY ALL
