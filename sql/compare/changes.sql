-- One row is a case of either sweep, worst first. Where it has plans of the user's, the worst of those and the pick counts.
WITH types AS (SELECT DISTINCT n.variant AS variant, n.dtype_a AS dtype_a, n.dtype_b AS dtype_b FROM pairs),
relevant_inputs AS (
    SELECT
        types.*,
        list(text ORDER BY kind, size DESC, name) AS inputs,
        list(DISTINCT kind ORDER BY kind) AS kinds
    FROM types
    LEFT JOIN dtypes AS a ON a.dtype = dtype_a
    LEFT JOIN dtypes AS b ON b.dtype = dtype_b
    CROSS JOIN input_changes AS input
    WHERE coalesce(input.variant = types.variant, true)
        AND (input.rated_as IS NULL OR input.rated_as IN (a.rated_as, b.rated_as))
    GROUP BY ALL
),
explained AS (
    SELECT
        pairs.*, coalesce(n.subject, o.subject, item) AS subject, settings, category, subtype, root_pipe, bubble_us,
        list_position(['slower', 'failed', 'missing', 'skipped', 'still_failed', 'new', 'fixed', 'faster', 'same'], change)
            AS severity,
        list_concat(
            if(o.device <> n.device, [concat('device ', o.device, ' -> ', n.device)], []),
            if(o.source <> n.source, [concat('source ', o.source, ' -> ', n.source)], []),
            inputs
        ) AS all_inputs,
        list_concat(
            if(o.device <> n.device, ['device'], []), if(o.source <> n.source, ['source'], []),
            kinds, if(settings IS NULL, [], ['plan'])
        ) AS all_kinds
    FROM pairs
    LEFT JOIN plan_changes USING (item, is_own)
    LEFT JOIN bubble_changes USING (item, is_own)
    LEFT JOIN relevant_inputs
        ON relevant_inputs.variant IS NOT DISTINCT FROM n.variant
        AND relevant_inputs.dtype_a IS NOT DISTINCT FROM n.dtype_a
        AND relevant_inputs.dtype_b IS NOT DISTINCT FROM n.dtype_b
        AND o IS NOT NULL AND n IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY subject ORDER BY severity, round(change_pct, 9) DESC, NOT is_own, item) = 1
)
SELECT
    change,
    coalesce(n.case_id, o.case_id) AS case_id,
    coalesce(n.family, o.family) AS family,
    nullif(coalesce(n.variant, o.variant), '') AS variant,
    coalesce(n.plan, o.plan) AS plan,
    CASE WHEN by_model THEN 'model' WHEN by_ticks THEN 'ticks' WHEN is_measured THEN 'measured' ELSE 'simulated' END AS basis,
    old_us, new_us, o.ticks AS old_ticks, n.ticks AS new_ticks, change_pct, tolerance_pct,
    category AS bubble_category, subtype AS bubble_subtype, root_pipe, bubble_us,
    nullif(array_to_string(all_kinds, ', '), '') AS cause,
    nullif(array_to_string(all_inputs, ', '), '') AS input_changes,
    array_to_string(explained.settings, ', ') AS plan_changes,
    picks.item IS NOT NULL AS pick_changed,
    picks.old_plan AS old_pick, picks.new_plan AS new_pick,
    if(change = 'fixed', o.error, n.error) AS error,
    o.run_id AS old_run_id, n.run_id AS new_run_id
FROM explained
LEFT JOIN (FROM plan_changes WHERE NOT is_own) AS picks ON picks.item = subject
ORDER BY severity, if(change = 'faster', change_pct, -change_pct), case_id, variant, explained.item
