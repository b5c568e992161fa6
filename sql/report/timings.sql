-- One row is a case's pick: the part of compare/timings.sql that the trend of sweeps needs, in one pass over 30 nights.
SELECT sweep, case_key AS item, false AS is_own, device, dtype_a, sim_us AS time_us FROM recommendations WHERE is_pick
