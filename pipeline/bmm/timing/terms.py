"""What the formula says about a plan."""

BOTTLENECKS = ("MTE2_GM", "MTE2_L2", "MTE1", "MMAD", "FIXPIPE", "SCALAR", "REDUCE", "VECTOR")
MTE2_GM, MTE2_L2, MTE1, MMAD, FIXPIPE, SCALAR, REDUCE, VECTOR = range(len(BOTTLENECKS))


class Timing:
    """Times are ticks, and total = launch + lead_in + steady + stall + drain. All are 0 for a plan that cannot run."""

    total: float
    launch: float
    lead_in: float  # The pipeline's fill; NumPy has taken that name.
    steady: float
    stall: float
    drain: float
    mte2: float  # The sum of the next three.
    mte2_gm: float
    mte2_l2: float
    dma_cmd: float
    mte1: float
    mmad: float
    fixpipe: float
    scalar: float
    reduce: float
    vector: float  # The stage on the vector cores, with its loads and stores.
    gm: float
    gm_reads: float  # The part of gm that loads wait for.
    instructions: float
    bottleneck: int
    dma_cmd_count: float
    gm_read_bytes: float
    l2_read_bytes: float
    gm_write_bytes: float
    fixpipe_bytes: float
    cube_flops: float
    # From here on the fields describe the plan, and hold for an infeasible one too.
    violations: int
    l1_bytes: float
    l0a_bytes: float
    l0b_bytes: float
    l0c_bytes: float
    bt_bytes: float
    ub_bytes: float
    groups: int
    m_cnt: int
    n_cnt: int
    grid_k: int
    full_rounds: int
    rest: int
    last_pieces: int
    last_batches: int
    workspace_bytes: float
