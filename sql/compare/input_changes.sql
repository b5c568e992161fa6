-- One row is an input that differs between the two sweeps. It affects every case, or on one variant and rated dtype.
WITH settings AS (
    UNPIVOT (
        SELECT
            sweep, backend, model_version[:8] AS model_version, backend_version[:8] AS backend_version,
            npupipe_version, top::VARCHAR AS top, max_events::VARCHAR AS max_events
        FROM sweeps
    ) ON * EXCLUDE (sweep) INTO NAME name VALUE setting
)
SELECT
    'parameter' AS kind, variant, nullif(split_part(parameter, '.', 2), '') AS rated_as, parameter AS name,
    printf('%s %.10g -> %.10g', parameter, before.value, after.value) AS text,
    abs(after.value - before.value) / greatest(abs(after.value), abs(before.value)) AS size
FROM (FROM sweep_parameters WHERE sweep = $old) AS before
JOIN (FROM sweep_parameters WHERE sweep = $new) AS after USING (variant, parameter)
WHERE before.value <> after.value
UNION ALL BY NAME
SELECT
    if(name LIKE '%version', 'version', 'option') AS kind, name,
    concat(name, ' ', before.setting, ' -> ', after.setting) AS text
FROM (FROM settings WHERE sweep = $old) AS before
JOIN (FROM settings WHERE sweep = $new) AS after USING (name)
WHERE before.setting <> after.setting
ORDER BY kind, size DESC, name, variant
