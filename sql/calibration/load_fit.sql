-- One row is a first estimate of an MTE2 parameter. A queued load costs T_cmd plus the larger of its rows' time and
-- its bytes' time, so lone loads lie on two lines with one intercept. Crowded loads then show the shared bandwidths.
WITH loads AS (
    SELECT
        bytes, "rows", sharers, served_by, lead_ticks,
        1000 * cost_ticks / clock_mhz AS cost_ns,
        lead_ticks > 0 AND lead_ticks >= 0.5 * max(lead_ticks) OVER () AS queued,
        sharers <= $few_sharers AS lone,
        bytes >= 1024 * "rows" AS long_rows,
        bytes <= 128 * "rows" AS short_rows
    FROM command_groups
    WHERE unit = 'load'
),
lines AS (
    SELECT
        regr_slope(cost_ns, bytes) FILTER (long_rows) AS ns_per_byte,
        regr_slope(cost_ns, "rows") FILTER (short_rows) AS ns_per_row,
        coalesce(
            regr_intercept(cost_ns, "rows") FILTER (short_rows), regr_intercept(cost_ns, bytes) FILTER (long_rows)
        ) AS t_cmd
    FROM loads
    WHERE queued AND lone
),
moving AS (
    SELECT loads.*, cost_ns - coalesce(t_cmd, 0) AS moving_ns, greatest(bytes * ns_per_byte, "rows" * ns_per_row) AS lone_ns
    FROM loads, lines
),
shared AS (
    SELECT
        median(moving_ns - lone_ns) FILTER (lone AND lead_ticks = 0) AS latency,
        median(sharers * bytes / moving_ns) FILTER (queued AND NOT lone AND bytes >= 16384 AND served_by <> 'L2') AS gm,
        median(sharers * bytes / moving_ns) FILTER (queued AND NOT lone AND bytes >= 16384 AND served_by = 'L2') AS l2
    FROM moving
),
saturation AS (
    -- Below saturation a block takes as long as one of the saturating size.
    SELECT median(moving_ns * gm / sharers) AS bytes
    FROM moving, shared
    WHERE queued AND NOT lone AND served_by <> 'L2' AND moving_ns > 1.2 * greatest(lone_ns, sharers * bytes / gm)
)
SELECT
    unnest([
        't_cmd_ns', 'row_cost_ns', 'core_bandwidth_gbps', 'read_latency_ns', 'gm_bandwidth_gbps', 'l2_bandwidth_gbps',
        'saturation_bytes'
    ]) AS parameter,
    unnest([t_cmd, ns_per_row, 1 / ns_per_byte, latency, gm, l2, bytes]) AS value
FROM lines, shared, saturation
