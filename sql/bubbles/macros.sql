-- A wait holds what released it, and the pipe that its flag names.
CREATE OR REPLACE MACRO wait_of(releaser, pipe) AS 16::SMALLINT * releaser + pipe;
CREATE OR REPLACE MACRO wait_releaser(wait) AS wait >> 4;
CREATE OR REPLACE MACRO wait_pipe(wait) AS wait & 15;
-- The last wait of a gap, unless it ended too early to explain the gap.
CREATE OR REPLACE MACRO wait_ending(start_key, end_key, last_wait, wait_end_key) AS CASE
    WHEN wait_end_key > start_key AND end_key - wait_end_key <= greatest($release_ticks, (end_key - start_key) >> 1)
    THEN last_wait END;

-- An ending is the end of an instruction or of a gap: a key of a track, and the pipe. At one tick, gaps come last.
CREATE OR REPLACE MACRO work_ending(key, pipe) AS key * 32 + pipe;
CREATE OR REPLACE MACRO gap_ending(key, pipe) AS work_ending(key, 16 + pipe);
CREATE OR REPLACE MACRO ending_key(ending) AS ending >> 5;
CREATE OR REPLACE MACRO ending_pipe(ending) AS ending & 15;
-- The pipe of an instruction's ending, if it is one of `producers` and the ending lies between the two keys.
CREATE OR REPLACE MACRO producer_at(ending, producers, earliest_key, latest_key) AS CASE
    WHEN ending_key(ending) BETWEEN earliest_key AND latest_key AND holds(producers, ending & 31) THEN ending_pipe(ending) END;

-- A cause is a root, and whether the chain of releasers led to it; -1 where there is no root.
CREATE OR REPLACE MACRO cause_of(root, by_chain) AS coalesce(root * 2 + by_chain::TINYINT, -1)::TINYINT;
CREATE OR REPLACE MACRO cause_root(cause) AS cause >> 1;
CREATE OR REPLACE MACRO cause_is_by_chain(cause) AS cause & 1 = 1;
