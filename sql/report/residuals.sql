-- One row is a timed kernel of that calibration, with the model's error before and after the fit, worst first.
-- The error after it is cross-validated, unless the calibration had no folds.
SELECT
    case_id, batch, m, n, k, dtype, branch, bottleneck, device, source, method, measured_us,
    100 * (before_us / measured_us - 1) AS before_pct,
    coalesce(error_pct, 100 * (fitted_us / measured_us - 1)) AS after_pct,
    if(error_pct IS NULL, 'not held out', 'held out') AS basis
FROM calibration_residuals
SEMI JOIN calibration USING (sweep)
ORDER BY abs(after_pct) DESC, device, source, case_id
