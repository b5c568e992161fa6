-- One row is a sub-core with too few stalls to show its loop, with the shortest repeat of its main pipe's mnemonics:
-- the least shift under which a sample from the middle of the loop matches itself.
WITH main_work AS (
    SELECT
        track, sum(events)::BIGINT AS instructions, count(DISTINCT op) AS mnemonics,
        min(first_tick) AS first_tick, max(last_tick) AS last_tick
    FROM instruction_counts
    WHERE kind = $WORK AND pipe = CASE WHEN subcore = $AIC THEN $CUBE ELSE $VECTOR END
    GROUP BY track
),
loops AS MATERIALIZED (
    SELECT
        track, main_pipe, instructions, mnemonics, coalesce(stalls, 0) AS stall_count,
        (main_work.last_tick - main_work.first_tick - coalesce(stall_ticks, 0)) / instructions AS instruction_ticks,
        origin + (main_work.first_tick + main_work.last_tick) // 2 AS middle,
        ceil($loop_sample / 2 * (main_work.last_tick - main_work.first_tick) / instructions)::BIGINT AS reach
    FROM main_work
    JOIN tracks USING (track)
    LEFT JOIN (SELECT track, count(*) AS stalls, sum(ticks) AS stall_ticks FROM stalls GROUP BY track) USING (track)
    WHERE stall_count <= $min_repeats AND instructions >= $min_repeats
),
-- MMADs wait in a queue after they start, so their ends show the speed.
samples AS (
    SELECT
        track, CASE WHEN pipe = $CUBE THEN end_tick ELSE start_tick END - middle AS tick, op
    FROM (FROM events WHERE kind = $WORK AND pipe BETWEEN $CUBE AND $VECTOR) AS events
    JOIN loops ON track = track_of(slot, subcore)
    WHERE pipe = main_pipe AND abs(tick) <= reach
),
sequences AS (
    SELECT track, list_sort(list(step_of(tick, coalesce(op, 0))))[:$loop_sample] AS steps FROM samples GROUP BY track
),
shifts AS (
    SELECT *, unnest(generate_series(1, least(CASE WHEN mnemonics <= 1 THEN 1 END, len(steps) // $min_repeats))) AS shift
    FROM sequences
    JOIN loops USING (track)
),
-- Where the mnemonics of two steps match, their difference is a whole number of ticks.
matches AS (
    SELECT
        track, shift, instructions // shift AS repeats, shift * instruction_ticks AS period_ticks, stall_count,
        len(steps) - shift AS pairs,
        [step_tick(d) FOR d IN list_transform(steps[shift + 1:], lambda step, i: step - steps[i]) IF step_op(d) = 0] AS lengths
    FROM shifts
)
SELECT DISTINCT ON (track)
    track, period_ticks, shift AS period_instructions, repeats,
    ratio(list_stddev_pop(lengths), list_avg(lengths)) AS phase_spread, stall_count
FROM matches
WHERE len(lengths) > $periodic_share * pairs AND repeats >= $min_repeats + stall_count
ORDER BY track, shift
