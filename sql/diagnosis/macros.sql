-- A summary gives two pipes' utilisations and their overlap over the union; the rest follows from those.
CREATE OR REPLACE MACRO shared(a, b, overlap) AS least(a, b, overlap * (a + b) / (1 + overlap));
CREATE OR REPLACE MACRO unshared(a, b, overlap) AS CASE
    WHEN overlap IS NOT NULL AND b IS NOT NULL THEN a - shared(a, b, overlap)
    WHEN a IS NOT NULL THEN least(a, 1 - b)  -- Pipe times from a chip have no overlaps.
END;
CREATE OR REPLACE MACRO hidden(a, b, overlap) AS CASE WHEN overlap IS NOT NULL THEN over_shorter(shared(a, b, overlap), a, b) END;

-- A low overlap over the union is a fault only if much of the shorter pipe is left to hide.
CREATE OR REPLACE MACRO overlap_is_poor(overlap, hidden_share) AS overlap < $partial_overlap AND hidden_share < $good_overlap;
