-- The busiest pipe of a side, packed with its utilisation so that `greatest` picks it. The main pipe wins a tie.
CREATE OR REPLACE MACRO ranked(pipe, util) AS then_by(coalesce(util * 1e12, 0)::BIGINT, pipe);
CREATE OR REPLACE MACRO busiest(main_pipe, main, mte2, mte1, fixp, mte3, scalar) AS greatest(
    ranked(main_pipe + 16, main), ranked($MTE2, mte2), ranked($MTE1, mte1), ranked($FIXP, fixp), ranked($MTE3, mte3),
    ranked($SCALAR, scalar)
);
CREATE OR REPLACE MACRO pipe_in(ranking) AS ranking & 15;
CREATE OR REPLACE MACRO util_in(ranking) AS (ranking >> 5) / 1e12;

-- That pipe if it is saturated.
CREATE OR REPLACE MACRO bound_by(ranking) AS CASE
    WHEN util_in(ranking) > CASE pipe_in(ranking) WHEN $VECTOR THEN $vector_bound_util ELSE $bound_util END
    THEN pipe_in(ranking) ELSE $NO_PIPE END;

-- A run that beats the roofline had its operands in L2, or is only a part of its kernel.
CREATE OR REPLACE MACRO roofline_share_of(least_ticks, run_ticks) AS
    CASE WHEN least_ticks <= (1 + $roofline_slack) * run_ticks THEN least(least_ticks / run_ticks, 1) END;
