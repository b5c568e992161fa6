-- One row is a run too long for a packed key. The limit is over nine minutes of device time.
SELECT run, format('it spans {} ticks, and the limit is {}', window_ticks, key_of(1, -1)) AS problem
FROM run_windows
WHERE window_ticks >= key_of(1, 0)
