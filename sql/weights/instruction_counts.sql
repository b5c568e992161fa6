-- One row is all that the events of one mnemonic and weight stand for.
SELECT * REPLACE (
    events * coalesce(weight, 1) AS events,
    sized_events * coalesce(weight, 1) AS sized_events,
    summed_ticks * coalesce(weight, 1) AS summed_ticks,
    bytes * coalesce(weight, 1) AS bytes,
    flops * coalesce(weight, 1) AS flops
)
FROM instruction_counts
