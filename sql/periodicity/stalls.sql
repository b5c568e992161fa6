-- One row is a bubble inside the loop that is too long for ordinary issue, in order.
SELECT track, end_tick AS tick, end_tick - start_tick AS ticks, ordinal
FROM labelled_bubbles
WHERE phase = $AT_BODY AND ticks > $short_gap_ticks
