-- The busiest pipe of a side, as a struct of `util` and `pipe`. The main pipe wins a tie.
CREATE TEMP MACRO busiest(main_pipe, main, mte2, mte1, fixp, mte3, scalar) AS list_max([
    {util: coalesce(main, 0), wins_ties: true, pipe: main_pipe},
    {util: coalesce(mte2, 0), wins_ties: false, pipe: $MTE2},
    {util: coalesce(mte1, 0), wins_ties: false, pipe: $MTE1},
    {util: coalesce(fixp, 0), wins_ties: false, pipe: $FIXP},
    {util: coalesce(mte3, 0), wins_ties: false, pipe: $MTE3},
    {util: coalesce(scalar, 0), wins_ties: false, pipe: $SCALAR}
]);

-- The pipe that bounds a run, if any is saturated.
CREATE TEMP MACRO bound_by(pipe, util) AS
    CASE WHEN util > CASE pipe WHEN $VECTOR THEN $vector_bound_util ELSE $bound_util END THEN pipe ELSE $NO_PIPE END;
