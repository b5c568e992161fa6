"""The tables of utilisation, overlap and bandwidth, all computed from events with waits counted as idle."""

import pyarrow as pa

from pipeline.columns import Column, TableSchema

_NAME, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_RUN = Column("run_id", _NAME, "The run")
_CORE = Column("core", pa.int16(), "AI Core number")
_SUBCORE = Column("subcore", _NAME, "AIC, AIV0 or AIV1")
_TRANSFER_PIPES = ("MTE2", "MTE1", "FIXP", "MTE3")

CORE_METRICS = TableSchema(
    "core_metrics",
    "a sub-core",
    (
        _RUN,
        _CORE,
        _SUBCORE,
        Column("main_pipe", _NAME, "CUBE on an AIC, VECTOR on an AIV"),
        Column("window_ticks", _COUNT, "The whole run; busy_ticks + bubble_ticks", "ticks"),
        Column("busy_ticks", _COUNT, "The union of the main pipe's work", "ticks"),
        Column("bubble_ticks", _COUNT, "Its idle time, lead-in and tail included", "ticks"),
        Column("bubbles", _COUNT, "Its idle stretches"),
        Column("optimizable_ticks", _COUNT, "Idle time of optimizable subtypes", "ticks"),
        Column("lead_in_ticks", _COUNT, "Idle time before its first instruction", "ticks"),
        Column("tail_ticks", _COUNT, "Idle time after its last one", "ticks"),
        Column("finish_ticks", _COUNT, "From the start of the run to the end of the sub-core's work", "ticks"),
        Column("first_tick", _COUNT, "Start of the sub-core's first instruction", "ticks"),
        Column("last_tick", _COUNT, "End of its last one, waits included", "ticks"),
    ),
)

PIPE_METRICS = TableSchema(
    "pipe_metrics",
    "a pipe of a sub-core",
    (
        _RUN,
        _CORE,
        _SUBCORE,
        Column("pipe", _NAME, "As in events"),
        Column("instructions", _COUNT, "Its work events"),
        Column("waits", _COUNT, "Its wait events"),
        Column("busy_ticks", _COUNT, "The union of its work", "ticks"),
        Column("utilization", _NUMBER, "busy_ticks over the run's time"),
        Column("overlap_ticks", _COUNT, "Time in which it and the main pipe both work", "ticks"),
        Column("overlap_of_union", _NUMBER, "That over the time in which either works"),
        Column("overlap_of_shorter", _NUMBER, "That over the shorter busy time; 1 is fully hidden"),
        Column("bytes", _COUNT, "Data moved", "bytes"),
        Column("bytes_per_busy_tick", _NUMBER, "Its rate while it works", "bytes a tick"),
    ),
)

PATH_METRICS = TableSchema(
    "path_metrics",
    "a data path of a run, over all cores",
    (
        _RUN,
        _SUBCORE,
        Column("pipe", _NAME, "MTE1, MTE2, MTE3 or FIXP"),
        Column("src_mem", _NAME, "Where the data comes from"),
        Column("dst_mem", _NAME, "Where it goes"),
        Column("transfers", _COUNT, "Commands"),
        Column("bytes", _COUNT, "Data moved", "bytes"),
        Column("mean_bytes", _NUMBER, "By one command", "bytes"),
        Column("bytes_per_core_tick", _NUMBER, "One core's mean rate over the run", "bytes a tick"),
        Column("bandwidth_utilization", _NUMBER, "That over the peak that npusim takes for the path"),
        Column("gbps", _NUMBER, "All cores' mean rate over the run", "GB/s"),
    ),
)

RUN_METRICS = TableSchema(
    "run_metrics",
    "a run with events; a figure that names no side is the leading side's",
    (
        _RUN,
        Column("total_ticks", _COUNT, "From the first instruction's start to the last one's end", "ticks"),
        Column("active_cores", _COUNT, "Cores with events"),
        Column("main_pipe", _NAME, "The leading side, CUBE or VECTOR: the one with the busiest pipe"),
        Column("bound", _NAME, "The busiest of the main pipe and those that it waits for; none if far from saturated"),
        Column("bound_util", _NUMBER, "Its mean utilisation"),
        Column("dominant_pipe", _NAME, "The busiest pipe"),
        Column("dominant_util", _NUMBER, "Its mean utilisation"),
        Column("bubble_density", _NUMBER, "The main pipe's idle time over the run's time"),
        Column("optimizable_share", _NUMBER, "Share of that idle time in optimizable subtypes and above the roofline"),
        Column("roofline_share", _NUMBER, "t_roofline over the run's time, where the case is known"),
        Column("lead_in_share", _NUMBER, "Share of the run before the main pipe's first instruction"),
        Column("tail_share", _NUMBER, "Share of the run after its last one"),
        Column("top_category", _NAME, "Of the largest row of bubble_summary"),
        Column("top_subtype", _NAME, "Of the same row"),
        Column("top_root_pipe", _NAME, "Of the same row"),
        Column("imbalance_ratio", _NUMBER, "Most over least main-pipe busy time of a sub-core"),
        Column(
            "span_imbalance_ratio", _NUMBER, "Longest over shortest span of a core, waits included, as npusim has it"
        ),
        Column("finish_spread", _NUMBER, "1 - mean over latest finish: the most that perfect balance can gain"),
        Column("critical_core", pa.int16(), "The core that finishes last"),
        Column("critical_subcore", _NAME, "Its sub-core"),
        Column("cube_util", _NUMBER, "Mean utilisation of CUBE, where it has work"),
        Column("vector_util", _NUMBER, "Mean utilisation of VECTOR, where it has work"),
        Column("simt_util", _NUMBER, "The part of that in SIMT instructions"),
        Column("scalar_util", _NUMBER, "Mean utilisation of SCALAR, SCALARLDST and PUSHQ together"),
        *(Column(f"{pipe.lower()}_util", _NUMBER, f"Mean utilisation of {pipe}") for pipe in _TRANSFER_PIPES),
        *(
            Column(f"{pipe.lower()}_overlap", _NUMBER, f"Time in which {pipe} and the main pipe both work, over either")
            for pipe in (*_TRANSFER_PIPES, "SCALAR")
        ),
        *(
            Column(f"{pipe.lower()}_hidden", _NUMBER, f"The same time for {pipe}, over the shorter of the two")
            for pipe in _TRANSFER_PIPES
        ),
        Column("cube_vector_overlap", _NUMBER, "Time in which CUBE and VECTOR of a core both work, over either"),
        Column("instructions", _COUNT, "Events of all sub-cores, without marks"),
        Column("flops", _NUMBER, "2mnk of all cube instructions", "flops"),
        Column("tflops", _NUMBER, "That over the run's time", "TFLOPS"),
        Column("loads", _COUNT, "MTE2 commands"),
        Column("loads_in_flight", _NUMBER, "Their mean number in the queue while MTE2 works"),
        Column("load_bytes", _COUNT, "Moved by MTE2", "bytes"),
        Column("mean_load_bytes", _NUMBER, "By one command", "bytes"),
        Column("load_gbps", _NUMBER, "load_bytes over the run's time", "GB/s"),
        Column("store_bytes", _COUNT, "Moved by FIXP and MTE3", "bytes"),
        Column("mean_store_bytes", _NUMBER, "By one command", "bytes"),
        Column("store_gbps", _NUMBER, "store_bytes over the run's time", "GB/s"),
        Column("scalar_instructions", _COUNT, "Scalar work events"),
        Column("scalar_loads", _COUNT, "The loads among them"),
        Column("scalar_stores", _COUNT, "The stores among them"),
        Column("load_store_ratio", _NUMBER, "The share of them that load or store"),
        Column("icache_misses", _COUNT, "Instruction-cache misses of all sub-cores"),
        Column("icache_refills", _COUNT, "Instruction-cache refills"),
        Column("icache_refill_ticks", _COUNT, "Their summed length", "ticks"),
        Column("dcache_refills", _COUNT, "Data-cache refills"),
        Column("dcache_refill_ticks", _COUNT, "Their summed length", "ticks"),
        *(
            Column(f"{unit.lower()}_count", _COUNT, f"Instructions of the vector unit {unit}, SIMD and SIMT together")
            for unit in ("RVECEX", "RVECLD", "RVECST", "RVECSU")
        ),
        Column("ub_traffic_ratio", _NUMBER, "(RVECLD + RVECST) / RVECEX"),
        Column("bank_conflict_share", _NUMBER, "Share of the vector instructions with counters that met a conflict"),
        Column("vf_calls", _COUNT, "Calls of SIMD vector functions"),
        Column("vf_call_sites", _COUNT, "Their distinct PCs"),
        Column("vf_max_calls_per_site", _COUNT, "The most calls from one PC"),
        Column("vf_subcores", _COUNT, "Sub-cores with calls"),
        Column("vf_calls_per_subcore", _NUMBER, "Calls of a sub-core that has any"),
        Column("vf_ticks", _COUNT, "Their summed length", "ticks"),
        Column("vf_min_ticks", _COUNT, "The shortest call", "ticks"),
        Column("vf_max_ticks", _COUNT, "The longest call", "ticks"),
        Column("vf_mean_ticks", _NUMBER, "The mean call", "ticks"),
        Column("vf_stalls", _COUNT, "Stretches of a call in which no instruction starts"),
        Column("vf_stall_ticks", _COUNT, "Their summed length", "ticks"),
        Column("vf_stall_ratio", _NUMBER, "Their share of vf_ticks"),
        Column("rvecsu_ticks", _COUNT, "Summed length of the RVECSU instructions", "ticks"),
        Column("rvecsu_overhead_ratio", _NUMBER, "That over vf_ticks"),
        Column("pushq_count", _COUNT, "PUSHQ instructions, the calls among them, without flags and waits"),
        Column("pushq_ticks", _COUNT, "Their summed length", "ticks"),
        Column("pushq_overhead_ratio", _NUMBER, "That over vf_ticks"),
        Column("rvecex_per_call", _NUMBER, "RVECEX instructions of a call"),
        Column("rvecex_ticks_per_call", _NUMBER, "Their summed length", "ticks"),
        Column("vf_min_exec_ipc", _NUMBER, "RVECEX instructions a tick in the call with the fewest"),
        Column("exec_ipc", _NUMBER, "RVECEX instructions a tick, the mean over calls"),
        Column("ldst_ipc", _NUMBER, "The same for RVECLD and RVECST"),
        Column("vf_scalar_ipc", _NUMBER, "The same for RVECSU"),
        Column("simt_exec_ipc", _NUMBER, "SIMT compute instructions a tick, the mean over SIMT calls"),
        Column("simt_ldst_ipc", _NUMBER, "The same for SIMT loads and stores"),
        Column("simt_branch_ipc", _NUMBER, "The same for SIMT branches"),
        *(
            Column(name, _COUNT, f"{op} instructions, which tell a reduction from element-wise work")
            for name, op in (
                ("rv_vmax", "RV_VMAX"),
                ("rv_vcmax", "RV_VCMAX"),
                ("rv_vadd", "RV_VADD"),
                ("rv_vcadd", "RV_VCADD"),
                ("rv_vmul", "RV_VMUL"),
                ("rv_vstui", "RV_VSTUI"),
                ("rv_vmul_s", "RV_VMULS"),
                ("rv_vst", "RV_VST*"),
            )
        ),
    ),
)
