-- One row is a mnemonic, with what the analysis needs to know of it. `lane` is the condition that it shows.
SELECT
    op,
    name,
    CASE
        WHEN regexp_full_match(name, '(?i)BAR|PIPE_?BARRIER') THEN $ALL
        WHEN regexp_matches(name, '^(WAIT_FLAG_DEV|SYNC_ALL)') THEN $CROSS_CORE_LANE
        WHEN name IN ('ICACHE_MISS', 'ICACHE_REFILL') THEN $CACHE
        WHEN name = 'QUEUE_FULL' THEN $QUEUE
        WHEN name LIKE 'SIMT%' THEN $SIMT
    END AS lane,
    name LIKE 'GET_BUF%' AS is_lock,
    name LIKE '%VNCHWCONV%' AS drains,
    -- A trace files SIMT instructions by warp, so only the mnemonic tells their unit.
    CASE
        WHEN name LIKE 'SIMT_LD%' THEN 'RVECLD'
        WHEN name LIKE 'SIMT_ST%' THEN 'RVECST'
        WHEN regexp_matches(name, '^SIMT_(BRA|JUMP|JMP)') THEN 'BRANCH'
        WHEN name LIKE 'SIMT%' THEN 'RVECEX'
    END AS simt_unit,
    name IN ('VF', 'VFI', 'VF_SIMT') AS is_vector_function
FROM op_names
