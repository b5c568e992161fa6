-- One row is a parameter of that calibration.
SELECT parameter, method, device, source, assumed, value, low, high, samples, status, verdict, reason
FROM calibration_fits
SEMI JOIN calibration USING (sweep)
ORDER BY device, source, status, parameter, method
