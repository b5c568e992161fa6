-- One row is a measurement of the sweep.
SELECT
    case_id, greatest(batch_a, batch_b) AS batch, m, n, k, dtype_a AS dtype, device, source, method, measured_us,
    spread_us, samples, coalesce(kernel, 'stock') AS kernel
FROM measurements
WHERE sweep = $sweep
ORDER BY measured_us DESC, case_id
