-- The pipe whose instruction ends at `place`, if it is one of `producers` and the end lies between the two keys.
-- A place is a key of a track x 32 + the pipe, and + 16 where it is the end of a gap.
CREATE TEMP MACRO producer_at(place, producers, earliest_key, latest_key) AS
    CASE WHEN place >> 5 BETWEEN earliest_key AND latest_key AND holds(producers, place & 31) THEN place & 15 END;
