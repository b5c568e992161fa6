-- Packed keys, so that every sort and join is on one integer.
--
-- A slot numbers a core of a run; a track is one of its sub-cores; a lane is one pipe of a track, or one of the
-- conditions that stop a track (a barrier, a cache miss, a full queue). A key is a track or a lane above 40 bits
-- of ticks, counted from the start of the run.
--
-- A state says what every lane of a track is doing. The seven execution pipes have four bits each: 0 while the pipe
-- works, else 1 + what will release it. Every other lane has one bit, set while it is idle.

CREATE OR REPLACE MACRO track_of(slot, subcore) AS slot * 4 + subcore;
CREATE OR REPLACE MACRO slot_of(track) AS track >> 2;
CREATE OR REPLACE MACRO subcore_of(track) AS track & 3;
CREATE OR REPLACE MACRO lane_of(track, pipe) AS track * 16 + pipe;
CREATE OR REPLACE MACRO track_in(lane) AS lane >> 4;
CREATE OR REPLACE MACRO pipe_of(lane) AS lane & 15;
CREATE OR REPLACE MACRO key_of(owner, tick) AS owner * (1::BIGINT << 40) + tick;
CREATE OR REPLACE MACRO owner_of(key) AS key >> 40;
CREATE OR REPLACE MACRO tick_of(key) AS key & ((1::BIGINT << 40) - 1);
CREATE OR REPLACE MACRO then_by(amount, code) AS amount * 32 + code;  -- Sorts by the amount, and a tie by the code.

CREATE OR REPLACE MACRO idle_bits(pipe, releaser) AS
    CASE WHEN pipe <= $FIXP THEN (releaser + 1)::BIGINT << (4 * pipe) ELSE 1::BIGINT << (21 + pipe) END;
CREATE OR REPLACE MACRO releaser_in(state, pipe) AS ((state >> (4 * pipe)) & 15) - 1;
CREATE OR REPLACE MACRO is_busy_in(state, pipe) AS state & idle_bits(pipe, 14) = 0;
CREATE OR REPLACE MACRO bit_in(mask, pipe) AS (mask >> pipe) & 1;
CREATE OR REPLACE MACRO holds(mask, pipe) AS bit_in(mask, pipe) = 1;

CREATE OR REPLACE MACRO ratio(part, whole) AS part / nullif(whole, 0);
CREATE OR REPLACE MACRO over_union(common, a, b) AS CASE WHEN a > 0 AND b > 0 THEN common / (a + b - common) END;
CREATE OR REPLACE MACRO over_shorter(common, a, b) AS CASE WHEN a > 0 AND b > 0 THEN common / least(a, b) END;
