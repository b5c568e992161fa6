-- One row is a timed kernel of that calibration, with the model's error before the fit and, cross-validated, after it.
SELECT case_id, device, source, measured_us, 100 * (before_us / measured_us - 1) AS before_pct, error_pct
FROM calibration_residuals
SEMI JOIN calibration USING (sweep)
ORDER BY device, source, measured_us
