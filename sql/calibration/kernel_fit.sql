-- One row is a first estimate from timed kernels, which `kernel_times` sets beside the model's stages under the
-- assumed parameters. The shortest kernels give each method's launch cost. The longest that one stage bounds say by
-- how much that stage's rate is off; `scale` multiplies the assumed value.
WITH launches AS (
    SELECT method, median(measured_us - model_us) AS launch_us
    FROM (FROM kernel_times QUALIFY percent_rank() OVER (PARTITION BY method ORDER BY model_us) <= 0.1)
    GROUP BY method
),
speeds AS (
    SELECT bottleneck, dtype, model_us / (measured_us - greatest(launch_us, 0)) AS scale
    FROM kernel_times
    JOIN launches USING (method)
    WHERE measured_us > 2 * greatest(launch_us, 0)
    QUALIFY percent_rank() OVER (PARTITION BY bottleneck, dtype ORDER BY model_us DESC) <= 0.5
),
cube AS (
    SELECT dtype, median(scale) AS scale FROM speeds WHERE bottleneck = 'MMAD' GROUP BY dtype
),
anchor AS (
    SELECT coalesce(any_value(scale), 1) AS scale FROM cube JOIN anchors USING (dtype) WHERE unit = 'cube'
)
SELECT 'method_launch_us' AS parameter, method, launch_us AS value, NULL AS scale FROM launches
UNION ALL
SELECT 'gm_bandwidth_gbps', NULL, NULL, median(scale) FROM speeds WHERE bottleneck = 'MTE2_GM'
UNION ALL
SELECT 'cube_tflops', NULL, NULL, scale FROM anchor
UNION ALL
SELECT 'cube_factor.' || dtype, NULL, NULL, cube.scale / anchor.scale FROM cube, anchor
