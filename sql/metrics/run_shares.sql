-- One row is a run, with its bound, and the utilisations, overlaps and bubbles of the leading side's sub-cores.
WITH leading_side AS (
    SELECT
        run, main_pipe, critical_core, critical_subcore,
        any_value(window_ticks) AS total_ticks,
        sum(window_ticks) AS all_ticks,
        sum(COLUMNS([
            'busy_ticks', 'mte1_ticks', 'mte2_ticks', 'mte3_ticks', 'fixp_ticks', 'simt_ticks', 'flow_ticks', 'scalar_ticks',
            'mte1_shared', 'mte2_shared', 'mte3_shared', 'fixp_shared', 'scalar_shared', 'mte2_mte1_ticks',
            'contended_ticks', 'load_awaited_ticks', 'bubble_ticks', 'optimizable_ticks', 'lead_in_ticks', 'tail_ticks'
        ])),
        1 - avg(finish_ticks) / nullif(max(finish_ticks), 0) AS finish_spread,
        ratio(max(core_metrics.busy_ticks), min(core_metrics.busy_ticks)) AS imbalance_ratio
    FROM core_metrics
    JOIN leading_sides USING (run, main_pipe, computes)
    GROUP BY run, main_pipe, critical_core, critical_subcore
),
top_bubbles AS (
    SELECT
        run,
        first(category ORDER BY position) AS top_category,
        first(subtype ORDER BY position) AS top_subtype,
        first(root_pipe ORDER BY position) AS top_root_pipe,
        sum(share ORDER BY position) FILTER (root_pipe IN ($MTE2, $MTE1)) > $bound_stall AS loads_stall,
        sum(share ORDER BY position) FILTER (root_pipe = $MTE2) > $bound_stall AS mte2_stalls,
        sum(share ORDER BY position) FILTER (root_pipe IN ($FIXP, $MTE3)) > $bound_stall AS stores_stall
    FROM bubble_summary
    WHERE is_leading
    GROUP BY run
),
shares AS (
    SELECT
        run, main_pipe, critical_core, critical_subcore, total_ticks, finish_spread, imbalance_ratio, clock_mhz,
        busy_ticks / all_ticks AS main_util,
        mte2_ticks / all_ticks AS mte2_util,
        mte1_ticks / all_ticks AS mte1_util,
        fixp_ticks / all_ticks AS fixp_util,
        mte3_ticks / all_ticks AS mte3_util,
        scalar_ticks / all_ticks AS scalar_util,
        simt_ticks / all_ticks AS simt_util,
        flow_ticks / all_ticks AS flow_util,
        contended_ticks / all_ticks AS contended_share,
        over_union(mte2_shared, mte2_ticks, busy_ticks) AS mte2_overlap,
        over_union(mte1_shared, mte1_ticks, busy_ticks) AS mte1_overlap,
        over_union(fixp_shared, fixp_ticks, busy_ticks) AS fixp_overlap,
        over_union(mte3_shared, mte3_ticks, busy_ticks) AS mte3_overlap,
        over_union(scalar_shared, scalar_ticks, busy_ticks) AS scalar_overlap,
        over_shorter(mte2_shared, mte2_ticks, busy_ticks) AS mte2_hidden,
        over_shorter(mte1_shared, mte1_ticks, busy_ticks) AS mte1_hidden,
        over_shorter(fixp_shared, fixp_ticks, busy_ticks) AS fixp_hidden,
        over_shorter(mte3_shared, mte3_ticks, busy_ticks) AS mte3_hidden,
        over_shorter(mte2_mte1_ticks, mte2_ticks, mte1_ticks) AS mte2_mte1_hidden,
        mte2_ticks,
        fixp_shared,
        load_awaited_ticks > 0 AS loads_are_awaited,
        roofline_share_of(t_roofline * clock_mhz, total_ticks) AS roofline_share,
        bubble_ticks / all_ticks AS bubble_density,
        ratio(least(optimizable_ticks, (1 - roofline_share) * all_ticks), bubble_ticks) AS optimizable_share,
        lead_in_ticks / all_ticks AS lead_in_share,
        tail_ticks / all_ticks AS tail_share
    FROM leading_side
    JOIN (SELECT run, clock_mhz, t_roofline FROM run_settings LEFT JOIN run_plans USING (run)) USING (run)
    WHERE all_ticks > 0
),
-- A transfer pipe that shares its bandwidth looks busy for as long as it is given, so it is the bound only where the
-- main pipe waits for it.
with_busiest AS (
    SELECT
        *,
        busiest(main_pipe, main_util, mte2_util, mte1_util, fixp_util, mte3_util, scalar_util) AS busiest_pipe,
        main_util > greatest($bound_util, $saturated_util * (1 - lead_in_share - tail_share)) AS is_saturated,
        (main_util = 0 OR (loads_stall AND NOT is_saturated))::INTEGER AS load_weight,
        load_weight * (main_util = 0 OR mte2_stalls OR loads_are_awaited)::INTEGER AS mte2_weight,
        (main_util = 0 OR (stores_stall AND NOT is_saturated))::INTEGER AS store_weight,
        busiest(
            main_pipe, main_util, mte2_util * mte2_weight, mte1_util * load_weight, fixp_util * store_weight,
            mte3_util * store_weight, scalar_util * (NOT is_saturated)::INTEGER
        ) AS limiting_pipe
    FROM shares
    LEFT JOIN top_bubbles USING (run)
)
SELECT
    * EXCLUDE (
        loads_are_awaited, loads_stall, mte2_stalls, stores_stall, is_saturated, load_weight, mte2_weight, store_weight,
        busiest_pipe, limiting_pipe
    ),
    pipe_in(busiest_pipe) AS dominant_pipe,
    util_in(busiest_pipe) AS dominant_util,
    bound_by(limiting_pipe) AS bound,
    CASE WHEN bound <> $NO_PIPE THEN util_in(limiting_pipe) END AS bound_util
FROM with_busiest
