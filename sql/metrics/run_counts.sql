-- One row is a run, with what its instruction counts say. Loads, stores and scalar counts are the leading side's.
WITH counts AS NOT MATERIALIZED (
    SELECT
        instruction_counts.*, element_bytes,
        kind = $WORK AND (subcore = $AIC) = (main_pipe = $CUBE) AS leads,
        leads AND pipe = $MTE2 AS is_load,
        leads AND pipe IN ($FIXP, $MTE3) AS is_store,
        leads AND pipe IN ($SCALAR, $SCALARLDST) AS is_scalar,
        kind = $WORK AND pipe = $CUBE AS is_cube
    FROM instruction_counts
    JOIN leading_sides USING (run)
    LEFT JOIN element_sizes USING (dtype)
),
common AS (
    SELECT
        run,
        sum(CASE WHEN kind <> $MARK THEN events END) AS instructions,
        sum(CASE WHEN is_cube THEN flops::HUGEINT END)::DOUBLE AS flops,
        max(CASE WHEN is_cube THEN n END) AS mmad_n,
        max(CASE WHEN is_cube THEN element_bytes * m * k END) AS mmad_a_bytes,
        max(CASE WHEN is_cube THEN element_bytes * n * k END) AS mmad_b_bytes,
        max(CASE WHEN is_cube THEN 4.0::DOUBLE * m * n END) AS mmad_c_bytes,
        sum(CASE WHEN is_load THEN events END) AS loads,
        sum(CASE WHEN is_load THEN summed_ticks END) AS summed_load_ticks,
        sum(CASE WHEN is_load THEN bytes END) AS load_bytes,
        load_bytes / sum(CASE WHEN is_load THEN sized_events END) AS mean_load_bytes,
        sum(CASE WHEN is_store THEN events END) AS stores,
        sum(CASE WHEN is_store THEN bytes END) AS store_bytes,
        store_bytes / sum(CASE WHEN is_store THEN sized_events END) AS mean_store_bytes,
        sum(CASE WHEN pipe = $FIXP AND dst_mem = $GM THEN bytes END) AS cube_to_gm_bytes,
        sum(CASE WHEN pipe = $MTE2 AND subcore <> $AIC THEN bytes END) AS gm_to_vector_bytes,
        sum(CASE WHEN is_scalar THEN events END) AS scalar_instructions,
        sum(CASE WHEN is_scalar THEN events * (name[:2] = 'LD')::INTEGER END) AS scalar_loads,
        sum(CASE WHEN is_scalar THEN events * (name[:2] = 'ST')::INTEGER END) AS scalar_stores
    FROM counts
    GROUP BY run
),
cache AS (
    SELECT
        run,
        sum(events) FILTER (name = 'ICACHE_MISS') AS icache_misses,
        sum(events) FILTER (name = 'ICACHE_REFILL') AS icache_refills,
        sum(summed_ticks) FILTER (name = 'ICACHE_REFILL') AS icache_refill_ticks,
        sum(events) FILTER (name = 'DCACHE_REFILL') AS dcache_refills,
        sum(summed_ticks) FILTER (name = 'DCACHE_REFILL') AS dcache_refill_ticks
    FROM instruction_counts
    WHERE kind = $MARK
    GROUP BY run
)
SELECT *, (scalar_loads + scalar_stores) / scalar_instructions AS load_store_ratio
FROM common
LEFT JOIN cache USING (run)
