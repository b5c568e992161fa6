-- Every fitted parameter in the lake, beside the value that was assumed.
SELECT sweep, device, source, parameter, method, assumed, value, low, high, samples, verdict
FROM calibration_fits
WHERE status = 'fitted'
ORDER BY device, source, parameter, method, sweep
