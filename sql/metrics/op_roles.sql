-- One row is a mnemonic, with what the analysis needs to know of it. `lane` is the condition that it shows.
SELECT
    op,
    name,
    CASE
        WHEN regexp_full_match(upper(name), '$PIPE_BARRIER_OPS') THEN $ALL
        WHEN regexp_matches(upper(name), '^(WAIT_FLAG_DEV|$CORE_BARRIER_OPS)') THEN $CROSS_CORE_LANE
        WHEN name IN ('ICACHE_MISS', 'ICACHE_REFILL') THEN $CACHE
        WHEN name = 'QUEUE_FULL' THEN $QUEUE
        WHEN name LIKE 'SIMT%' THEN $SIMT
    END AS lane,
    name LIKE 'GET_BUF%' AS is_lock,
    name LIKE '%VNCHWCONV%' AS drains,
    -- A trace lists SIMT instructions by warp, so only the mnemonic tells their unit.
    CASE
        WHEN name LIKE 'SIMT_LD%' THEN 'RVECLD'
        WHEN name LIKE 'SIMT_ST%' THEN 'RVECST'
        WHEN regexp_matches(name, '^SIMT_(BRA|JUMP|JMP)') THEN 'BRANCH'
        WHEN name LIKE 'SIMT%' THEN 'RVECEX'
    END AS simt_unit,
    regexp_full_match(upper(name), '$VECTOR_FUNCTION_OPS') AS is_vector_function
FROM op_names
