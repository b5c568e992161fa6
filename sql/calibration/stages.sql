-- One row is a stage of the model, against the time that a trace or a profile gives its pipe. A pipe that is busy
-- for under a twentieth of the kernel is left out: its start-up, which no stage holds, is most of its time.
SELECT
    stage, count(*) AS kernels,
    100 * median(abs(before_us / seen_us - 1)) AS before_pct,
    100 * median(abs(fitted_us / seen_us - 1)) AS fitted_pct,
    100 * median(fitted_us / seen_us - 1) AS bias_pct
FROM stage_times
WHERE seen_us >= 0.05 * measured_us
GROUP BY place, stage
ORDER BY place
