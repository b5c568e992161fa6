"""Where a scored plan is not the one that its row states."""

import pyarrow as pa
import pyarrow.compute as pc

# Those that shape a schedule. Tail lengths and totals are left out, since users' files define them in other ways.
_COUNTS = (
    "used_core_num", "split_b", "m_cnt", "n_cnt", "grid_k", "merge_b0", "b_l1", "b_l0", "k_l1", "base_m", "base_n",
    "base_k", "l1_stages", "l0_stages", "l0c_stages", "tail_m_cnt", "tail_n_cnt",
)  # fmt: skip


def with_not_followed(stated: pa.Table, result: pa.Table) -> pa.Table:
    """Adds `not_followed` to the scores of the rows of `stated`."""
    remarks: list[list[str]] = [[] for _ in range(len(result))]
    for name in (*_COUNTS, "tail_strategy"):
        if f"plan_{name}" not in stated.column_names:
            continue
        given, scored = stated[f"plan_{name}"], result[f"plan_{name}"]
        if name in _COUNTS:
            unstated = 1 if name == "split_b" else 0  # A tiled plan may well say 1 for "not split by batch".
            differs = pc.and_(pc.greater(given, unstated), pc.not_equal(given, scored))
        else:  # The strategies that do act overlap, so only one that had no effect at all counts.
            left_idle = pc.and_(pc.equal(scored, "A0"), pc.greater(result["plan_tail_block_cnt"], 0))
            differs = pc.and_(left_idle, pc.match_substring_regex(given, "A1|B", ignore_case=True))
        for row in pc.indices_nonzero(pc.and_(differs, result["feasible"])).to_pylist():
            remarks[row].append(f"{name} {given[row]} was scored as {scored[row]}")
    return result.append_column("not_followed", pa.array(map("; ".join, remarks), pa.string()))
