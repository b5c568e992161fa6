-- An entry of a lane sorts by its key, and then by `turn`: waits take 0 to 6, and all else comes after them.
CREATE TEMP MACRO entry_order(key, turn := 7) AS key * 8 + turn;
CREATE TEMP MACRO entry_key(entry) AS entry >> 3;

-- A wait holds what released it, and the pipe that its flag names.
CREATE TEMP MACRO wait_of(releaser, pipe) AS 16::SMALLINT * releaser + pipe;
CREATE TEMP MACRO wait_releaser(wait) AS wait >> 4;
CREATE TEMP MACRO wait_pipe(wait) AS wait & 15;

-- An ending is the end of an instruction or of a gap: a key of a track, and the pipe. At one tick, gaps come last.
CREATE TEMP MACRO work_ending(key, pipe) AS key * 32 + pipe;
CREATE TEMP MACRO gap_ending(key, pipe) AS work_ending(key, 16 + pipe);
CREATE TEMP MACRO ending_key(ending) AS ending >> 5;
CREATE TEMP MACRO ending_pipe(ending) AS ending & 15;
-- The pipe of an instruction's ending, if it is one of `producers` and the ending lies between the two keys.
CREATE TEMP MACRO producer_at(ending, producers, earliest_key, latest_key) AS CASE
    WHEN ending_key(ending) BETWEEN earliest_key AND latest_key AND holds(producers, ending & 31) THEN ending_pipe(ending) END;

-- A cause is a root, and whether the chain of releasers led to it. With its ticks in front, `max` picks the longest.
CREATE TEMP MACRO cause_of(root, by_chain) AS root * 2 + by_chain::TINYINT;
CREATE TEMP MACRO timed_cause(ticks, cause) AS ticks * 64 + cause;
CREATE TEMP MACRO cause_ticks(timed) AS timed >> 6;
CREATE TEMP MACRO cause_root(timed) AS (timed >> 1) & 31;
CREATE TEMP MACRO cause_is_by_chain(timed) AS timed & 1 = 1;
