import pytest

from tests.analysis.kernels import analyse, fields, mark, on, wait, work


def transfer(pipe, start, end, size, source="GM", target="L1"):
    return work(pipe, start, end, bytes=size, src_mem=source, dst_mem=target)


def vector(unit, start, op="RV_VADD", **columns):
    return work("VECTOR", start, start + 5, unit=unit, op=op, **columns)


KERNELS = {
    "hidden compute": [
        transfer("MTE2", 0, 600, 3000),
        transfer("MTE2", 200, 1000, 1000),
        work("CUBE", 500, 540, m=16, n=32, k=64),
        wait("CUBE", "MTE2", 0, 500),
    ],
    "cube beats loads": [work("MTE2", 0, 810), work("CUBE", 10, 1000)],
    "loads only look busy": [work("MTE2", 0, 990), work("CUBE", 50, 980), work("FIXP", 980, 1000)],
    "MTE1 bound": [work("MTE1", 0, 990), work("CUBE", 500, 510), work("CUBE", 990, 1000)],
    "blocked pipe": [wait("MTE2", "MTE1", 0, 1000), work("CUBE", 0, 300)],
    "final barrier": [
        work("CUBE", 0, 400),
        wait("SCALAR", "ALL", 400, 1000, op="WAIT_FLAG_DEV"),
        *on("AIC", work("CUBE", 0, 1000), core=5),
    ],
    "mixed": [work("CUBE", 0, 600), *on("AIV0", work("VECTOR", 400, 800)), *on("AIV1", work("SCALAR", 0, 1000))],
    "scalar and cache": [
        *(work("SCALAR", tick, tick + 1, op="ADD") for tick in range(3)),
        work("SCALARLDST", 3, 10, op="LD_XD_XN"),
        mark("ICACHE_REFILL", 2, 6),
    ],
    "vector function": on(
        "AIV0",
        work("PUSHQ", 0, 20, kind="sync", op="VF", pc=8),
        vector("RVECLD", 0, "RV_VLDI", bank_conflicts=2),
        vector("RVECEX", 1, bank_conflicts=0),
        vector("RVECEX", 1, bank_conflicts=0),
        vector("RVECST", 10, "RV_VSTI", bank_conflicts=0),
    ),
    "SIMD and SIMT": on(
        "AIV0",
        *(work("PUSHQ", start, end, kind="sync", op="VF", pc=8) for start, end in ((0, 10), (10, 30))),
        *(vector("RVECEX", start, "RV_VMUL") for start in (0, 10)),
        work("PUSHQ", 30, 50, kind="sync", op="VF_SIMT", pc=16),
        *(vector("SIMT", 30, f"SIMT_{op}") for op in ("LDG", "STG", "FADD", "FADD", "FMUL", "FMUL", "BRANCH")),
    ),
}


@pytest.fixture(scope="module")
def results():
    return analyse(KERNELS)


def run_figures(results, kernel, *names):
    return fields(results[kernel]["run_metrics"], *names)[0]


def test_overlap_is_given_over_the_union_and_over_the_shorter_pipe(results):
    rows = fields(
        results["hidden compute"]["pipe_metrics"], "pipe", "utilization", "overlap_of_union", "overlap_of_shorter"
    )
    assert rows == [("MTE2", 1, 0.04, 1), ("CUBE", 0.04, 1, 1)]
    assert run_figures(results, "hidden compute", "mte2_overlap", "mte2_hidden", "mte1_overlap") == (0.04, 1, None)


def test_bytes_and_flops_over_one_microsecond(results):
    figures = run_figures(results, "hidden compute", "mean_load_bytes", "load_gbps", "loads_in_flight", "flops")
    assert figures == (2000, 4, 1.4, 2 * 16 * 32 * 64)
    paths = fields(
        results["hidden compute"]["path_metrics"], "pipe", "src_mem", "dst_mem", "transfers", "bytes", "gbps"
    )
    assert paths == [("MTE2", "GM", "L1", 2, 4000, 4)]


@pytest.mark.parametrize(
    ("kernel", "bound"),
    [
        ("hidden compute", "MTE2"),
        ("cube beats loads", "CUBE"),
        ("loads only look busy", "CUBE"),
        ("MTE1 bound", "MTE1"),
        ("blocked pipe", "none"),
    ],
)
def test_bound(results, kernel, bound):
    assert run_figures(results, kernel, "bound") == (bound,)


def test_a_final_barrier_does_not_hide_imbalance(results):
    names = ("imbalance_ratio", "span_imbalance_ratio", "critical_core", "finish_spread", "active_cores")
    assert run_figures(results, "final barrier", *names) == (2.5, 1, 5, pytest.approx(0.3), 2)


def test_sub_cores_are_not_pooled(results):
    names = ("main_pipe", "cube_util", "vector_util", "cube_vector_overlap", "scalar_util")
    assert run_figures(results, "mixed", *names) == ("CUBE", 0.6, 0.4, 0.25, 0)


def test_scalar_and_cache_counts(results):
    names = ("scalar_instructions", "load_store_ratio", "icache_refills", "icache_refill_ticks", "instructions")
    assert run_figures(results, "scalar and cache", *names) == (4, 0.25, 1, 4, 4)


def test_vector_function_figures(results):
    names = (
        "vf_calls",
        "exec_ipc",
        "ldst_ipc",
        "ub_traffic_ratio",
        "vf_stall_ratio",
        "vf_stalls",
        "bank_conflict_share",
    )
    assert run_figures(results, "vector function", *names) == (1, 0.1, 0.1, 1, 17 / 20, 2, 0.25)


def test_simt_counts_as_rvec_but_has_its_own_ipc(results):
    expected = {"rvecex_count": 6, "rvecld_count": 1, "simt_exec_ipc": 0.2, "simt_ldst_ipc": 0.1}
    expected |= {"simt_branch_ipc": 0.05, "exec_ipc": 0.075, "vf_min_exec_ipc": 0.05, "vf_calls": 2, "rv_vmul": 2}
    expected |= {"vf_max_calls_per_site": 2, "vf_mean_ticks": 15, "vf_stall_ticks": 28, "rvecex_ticks_per_call": 5}
    expected |= {"pushq_count": 3, "pushq_ticks": 50}
    assert dict(zip(expected, run_figures(results, "SIMD and SIMT", *expected), strict=True)) == expected


def test_bandwidth_utilization_is_over_128_bytes_a_tick(results):
    assert fields(results["hidden compute"]["path_metrics"], "bandwidth_utilization") == [(4 / 128,)]
