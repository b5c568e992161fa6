"""What is fitted on each architecture, and which files it goes to."""

import math

from pipeline.calibration.shipped.fit import Architecture

ASSUMED = math.nan
# Cube rates are left out: the instruction set fixes them, and a fit would only hide other costs in them.
_BOTH = {
    "gm_bandwidth_gbps": ASSUMED,
    "l2_bandwidth_gbps": ASSUMED,
    "core_bandwidth_gbps": ASSUMED,
    "core_gm_share": 0.04,
    "write_bandwidth_gbps": ASSUMED,
    "t_cmd_ns": ASSUMED,
    "row_cost_ns": 1.5,
    "l2_line_share": 0.3,
    "shared_read_share": 0.02,
    "gm_row_bytes": ASSUMED,
    "split_row_bytes": 200,
    "shared_miss_share": 0.4,
    "shared_wait_share": 0.5,
    "in_step_share": 0.2,
    "read_latency_ns": 100,
    "miss_latency_ns": 300,
    "launch_us": 1.8,
    "core_start_ns": 500,
    "quantised_launch_us": 1,
    "grouped_launch_us": 2,
}
_OWN_MEMORY = {"gm_bandwidth_gbps": ASSUMED, "core_gm_share": 0.05}
ASCEND_950 = Architecture(
    "Ascend950PR_9589",
    0.02,
    _BOTH
    | {"barrier_ns": 1000, "tile_pause_ns": 200, "side_fetch_share": 0.4}
    | {"core_gm_share": 0.032},  # The platform's 31 B a tick for one core
    {
        # Only the vendor's simulator has timed these two, and its memory is not the silicon's.
        "Ascend950PR_957b": _OWN_MEMORY,
        "Ascend950DT_9582": _OWN_MEMORY,
        "simulator": {"method_launch_us": 0.5},
        "wall clock": {"method_launch_us": 23, "l2_dirty_share": 0.8},
    },
    {"core_gm_share": 0.005},
)
ASCEND_910B = Architecture(
    "Ascend910B2",
    0.05,
    _BOTH
    | {"split_row_ns": 3, "unaligned_row_ns": 10, "clashing_row_ns": 1, "stage_launch_us": 2, "dequantise_passes": 10}
    | {"chunk_pause_ns": 150, "item_pause_ns": 300, "bias_pause_ns": 500}
    | {"launch_us": 1.2, "core_start_ns": 300, "ramp_up_ns": 2500, "side_fetch_share": 0.8},
    {
        "Ascend910B4-1": {"gm_bandwidth_gbps": ASSUMED},  # Its bandwidth is not published.
        "warm loop": {"l2_warm_share": 0.4},
        # Kernels that follow each other ramp up while the host's launch sets the pace.
        "device events": {"method_launch_us": 3.5, "l2_warm_share": 0.7, "other_b_copies": 4, "ramp_up_ns": 300},
    },
    # No short kernel on one core has been timed here, so the 950's launch, less the two pauses, is taken to be near.
    {"launch_us": 0.15},
)
# Each file's series, with its architecture and the SKU that it is written for.
FILES = {
    "950PR": (ASCEND_950, "Ascend950PR_9589"),
    "950DT": (ASCEND_950, "Ascend950DT_9582"),
    "910B": (ASCEND_910B, "Ascend910B2"),
    "910B4-1": (ASCEND_910B, "Ascend910B4-1"),
}
