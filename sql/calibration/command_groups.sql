-- One row is a group of similar instructions under similar conditions, with their mean cost once outliers are left out.
WITH styles AS (
    -- Where no two instructions of a unit overlap, the trace shows execution and not issue.
    SELECT run, unit, max(lead_ticks) <= 1 AND avg((lead_ticks >= -1)::INTEGER) > 0.5 AS shows_execution
    FROM commands
    GROUP BY ALL
),
described AS (
    SELECT
        unit, bytes, "rows", m, n, k, rated_as AS dtype, cost_ticks, clock_mhz, coalesce(sharers, 1) AS sharers,
        track % 3 > 0 AS into_ub,
        CASE
            WHEN unit <> 'load' THEN 'GM'
            -- Cores that read the same data slow each other, and a trace does not show which do.
            WHEN served_by = 'L2' AND may_share AND sharers > 1.5 THEN 'unknown'
            ELSE served_by
        END AS served_by,
        least(
            CASE WHEN shows_execution AND lead_ticks >= -1 THEN $long_lead ELSE greatest(lead_ticks, 0) END,
            CASE WHEN unit = 'load' THEN $long_lead ELSE $long_lead // 16 END
        ) AS lead_ticks
    FROM commands
    JOIN styles USING (run, unit)
    JOIN sampled_runs USING (run)
    JOIN chosen_runs USING (run)
    LEFT JOIN rivals ON rivals.command = commands.rowid
    LEFT JOIN dtypes USING (dtype)
    WHERE (unit NOT IN ('cube', 'vector') OR list_contains($dtypes, dtype))
        -- Narrow stores are slowed by FIXP's own rate, and crowded ones by evictions.
        AND (unit <> 'store' OR (sharers <= $few_sharers AND bytes >= 64 * "rows"))
    UNION ALL BY NAME
    -- A kernel's start-up counts as one more unit, whose size `m` is the cores that it uses.
    SELECT
        'start' AS unit, used_cores AS m, first_load_tick - first_tick AS cost_ticks, clock_mhz, 1 AS sharers,
        false AS into_ub, 'GM' AS served_by, 0 AS lead_ticks
    FROM openings
    JOIN sampled_runs USING (run)
    JOIN chosen_runs USING (run)
    ANTI JOIN longer_starts USING (run)
    WHERE used_cores > 0 AND first_load_tick IS NOT NULL
),
keyed AS (
    SELECT
        hash(
            unit, bytes, "rows", m, n, k, dtype, clock_mhz, served_by, into_ub,
            round(8 * log2(sharers)), ceil(4 * log2(lead_ticks + 1))
        ) AS key,
        *
    FROM described
    WHERE served_by <> 'unknown'
),
centres AS (
    SELECT key, median(cost_ticks) AS centre, 1.4826 * mad(cost_ticks::DOUBLE) AS scatter
    FROM keyed
    GROUP BY key
),
groups AS (
    SELECT
        key, unit, bytes, "rows", m, n, k, dtype, clock_mhz, served_by, into_ub,
        count(*) AS samples,
        -- Whole numbers are summed, so the result does not depend on the order of the rows.
        sum(cost_ticks) / count(*) AS cost_ticks,
        sum(lead_ticks) / count(*) AS lead_ticks,
        sum(round(1000 * sharers)::BIGINT) / count(*) / 1000 AS sharers,
        -- Rounding both ends to ticks adds a variance of 1/6.
        sqrt(greatest(sum(cost_ticks::HUGEINT * cost_ticks) / count(*) - (sum(cost_ticks) / count(*)) ** 2 - 1 / 6, 0))
            AS scatter_ticks
    FROM keyed
    JOIN centres USING (key)
    WHERE abs(cost_ticks - centre) <= 4 * scatter + 1.5 + 0.1 * centre
    GROUP BY ALL
)
SELECT
    * EXCLUDE (key, scatter_ticks),
    median(scatter_ticks / cost_ticks) FILTER (samples >= 8 AND cost_ticks >= 16) OVER (PARTITION BY unit) AS noise
FROM groups
QUALIFY row_number() OVER (PARTITION BY unit ORDER BY samples DESC, key) <= $max_groups
ORDER BY unit, key
