-- One row is an idle stretch of a main pipe, in order, with its subtype. The first WHEN that matches wins.
-- A new subtype needs a line here and an entry in configs/bubble_subtypes.toml.
WITH caused AS (
    SELECT
        bubble_roots.*, run, core, subcore, main_pipe, origin, finish_tick, sibling, sibling_root,
        end_tick - start_tick AS ticks,
        wait_releaser(wait) <> $ON_UNKNOWN AND NOT closes_lane AS is_flagged,
        CASE WHEN is_flagged THEN wait_pipe(wait) WHEN releaser <= $FIXP THEN releaser END AS first_pipe,
        CASE WHEN root >= $SUBCORE_ROOT THEN root - $SUBCORE_ROOT ELSE sibling END AS other_subcore,
        CASE
            WHEN root >= $SUBCORE_ROOT OR sibling IS NOT NULL THEN coalesce(sibling_root, first_pipe)
            WHEN root IS NULL AND is_flagged THEN first_pipe
            ELSE root
        END AS cause,
        CASE
            WHEN is_flagged AND (by_chain OR root IS NULL) THEN $BY_FLAG
            WHEN by_chain AND (root IN ($ALL, $CROSS_CORE_LANE) OR root >= $SUBCORE_ROOT) THEN $BY_FLAG
            WHEN by_chain THEN $BY_TIMING
            WHEN cause IS NOT NULL THEN $BY_COVERAGE
            ELSE $BY_NONE
        END AS evidence
    FROM bubble_roots
    JOIN tracks USING (track)
    LEFT JOIN sibling_roots USING (gap)
)
SELECT
    track, run, core, subcore, main_pipe, start_tick + origin AS start_tick, end_tick + origin AS end_tick,
    CASE
        WHEN other_subcore = $AIC THEN $CV_CUBE_WAIT
        WHEN other_subcore IS NOT NULL THEN $CV_VECTOR_WAIT
        WHEN closes_lane AND start_tick >= finish_tick THEN $X_TAIL_CORE
        WHEN cause = $CROSS_CORE_LANE THEN $X_SYNC_BARRIER
        WHEN start_tick = 0 THEN $S_COLD_START
        WHEN closes_lane THEN $S_TAIL_DRAIN
        WHEN cause = $CACHE OR (holds(seen, $CACHE) AND coalesce(cause, $SCALAR) = $SCALAR) THEN $S_ICACHE_MISS
        WHEN ticks <= $issue_gap_ticks THEN $N_ISSUE_GAP
        WHEN cause = $ALL OR (ticks <= $short_gap_ticks AND holds(seen, $ALL)) THEN $S_BARRIER
        WHEN wait IS NOT NULL AND wait_op IN (SELECT op FROM op_roles WHERE is_lock) THEN $R_BUFFER_LOCK
        WHEN cause = $QUEUE THEN $R_QUEUE_FULL
        WHEN cause = $MTE2 THEN CASE WHEN evidence = $BY_FLAG THEN $D_MTE2_WAIT ELSE $D_MTE2_IMPLICIT END
        WHEN cause = $MTE1 THEN CASE WHEN evidence = $BY_FLAG THEN $D_MTE1_WAIT ELSE $D_MTE1_IMPLICIT END
        WHEN cause = $MTE3 THEN CASE WHEN evidence = $BY_FLAG THEN $D_MTE3_WAIT ELSE $D_MTE3_IMPLICIT END
        WHEN cause = $FIXP THEN $CV_HANDOFF
        WHEN ticks <= $short_gap_ticks AND op_before IN (SELECT op FROM op_roles WHERE drains) THEN $S_DRAIN
        WHEN ticks <= $short_gap_ticks AND evidence <> $BY_FLAG THEN $N_ISSUE_GAP
        WHEN cause = $FLOWCTRL THEN $S_FLOWCTRL
        WHEN cause = $SCALARLDST THEN $SC_LDST_BLOCK
        WHEN cause IN ($SCALAR, $PUSHQ) THEN $SC_COMPUTE_BLOCK
        ELSE $UNATTRIBUTED
    END::TINYINT AS subtype,
    CASE WHEN cause = $CROSS_CORE_LANE THEN $ALL WHEN cause = $QUEUE THEN $SCALAR ELSE cause END::TINYINT AS root_pipe,
    coalesce(first_pipe, root_pipe)::TINYINT AS blocked_by,
    CASE WHEN cause IS NOT NULL THEN coalesce(other_subcore, subcore) END::TINYINT AS root_subcore,
    evidence::TINYINT AS evidence,
    pc, op, ordinal, ticks AS length, 1::TINYINT AS repeats,  -- Where a run skips ahead, a row stands for several.
    CASE WHEN closes_lane THEN $AT_TAIL WHEN caused.start_tick = 0 THEN $AT_LEAD_IN ELSE $AT_BODY END::TINYINT AS phase
FROM caused
ORDER BY gap
