-- One row is a state, with the lanes that are busy in it and the root: what the main pipe is really waiting for.
-- `releaser` is the first link of the chain that leads there.
--
-- The chain runs from the main pipe to its releaser, and on, until it meets a pipe that is working. Where it ends
-- early, the root is whatever is busy (coverage). Scalar work normally runs ahead, so there it ranks below transfers.
WITH chained AS (
    SELECT
        state,
        CASE WHEN holds(state, $VECTOR_MAIN_BIT) THEN $VECTOR ELSE $CUBE END::BIGINT AS main_pipe,
        list_reduce(
            range($FIXP),
            lambda pipe, hop: CASE
                WHEN pipe > $FIXP THEN pipe
                WHEN releaser_in(state, pipe) IN (-1, $ON_NOTHING) THEN pipe
                ELSE releaser_in(state, pipe) END,
            main_pipe
        ) AS chain_end,
        list_filter(range($LANE_COUNT), lambda pipe: is_busy_in(state, pipe)) AS busy_lanes
    FROM (SELECT DISTINCT state FROM state_ticks)
),
candidates AS (
    SELECT
        *,
        list_filter([$CROSS_CORE_LANE, $ALL, $CACHE, $QUEUE], lambda pipe: pipe IN busy_lanes)[1] AS condition,
        list_filter([$SCALARLDST, $SCALAR, $PUSHQ, $FLOWCTRL], lambda pipe: pipe IN busy_lanes)[1] AS issue,
        list_filter([$MTE2, $FIXP, $MTE3, $MTE1], lambda pipe: pipe IN busy_lanes)[1] AS transfer
    FROM chained
)
SELECT
    state,
    releaser_in(state, main_pipe)::TINYINT AS releaser,
    coalesce(list_sum(list_transform(busy_lanes, lambda pipe: 1 << pipe)), 0)::INTEGER AS busy,
    CASE
        -- An idle pipe here is a ring of pipes that are handing over to each other.
        WHEN chain_end <= $FIXP THEN CASE WHEN releaser_in(state, chain_end) IN (-1, $ON_NOTHING) THEN chain_end END
        WHEN chain_end = $ON_ISSUE THEN coalesce(condition, issue, transfer)
        WHEN chain_end = $ON_UNKNOWN THEN coalesce(condition, transfer, issue)
        ELSE $SUBCORE_ROOT + chain_end - $ON_SUBCORE
    END::TINYINT AS root,
    chain_end < $ON_ISSUE
        OR (chain_end = $ON_ISSUE AND coalesce(condition, issue) IS NOT NULL)
        OR condition IN ($CROSS_CORE_LANE, $ALL) IS TRUE AS by_chain,
    cause_of(root, by_chain) AS cause
FROM candidates
