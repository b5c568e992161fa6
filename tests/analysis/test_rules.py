"""Each rule over literal facts: values for which it holds, and one change for which it does not."""

import pyarrow as pa
import pytest

from pipeline.analysis import derive as analysis
from pipeline.analysis.findings import findings, rules
from pipeline.analysis.settings import load_thresholds, subtype_names
from pipeline.analysis.steps import analysis_steps
from pipeline.events import PIPES
from pipeline.lake.connection import new_connection
from tests.analysis.kernels import analyse

SCALAR, MTE1, MTE2, MTE3, CUBE, VECTOR, FIXP = range(PIPES.index("FIXP") + 1)
STALLS = (
    "mte2",
    "mte1",
    "fixp",
    "mte3",
    "scalar",
    "icache",
    "queue",
    "barrier",
    "sibling",
    "sync",
    "standstill",
    "start",
    "drain",
)
TRACED = {"has_events": True, "overlaps_count": True, "active_cores": 32, "load_gain": 0.0} | {
    f"{name}_stall": 0.0 for name in STALLS
}
ON_CUBE = TRACED | {"on_cube": True, "on_vector": False}
ON_VECTOR = TRACED | {"on_cube": False, "on_vector": True, "vector_util": 0.6}
SUMMARY = ON_CUBE | {"has_events": False}
LOADING = {"dominant_pipe": MTE2, "mte2_stall": 0.4, "load_gain": 0.4}
REDUCING = {"vf_calls_per_subcore": 4, "ub_traffic_ratio": 0.5, "rv_vmax": 9}
LAST_ROUND = {"plan_tail_wave_num": 3, "plan_used_core_num": 32, "plan_tail_strategy": "A0"}
RELOADING = {
    "dominant_pipe": MTE2,
    "mte2_stall": 0.4,
    "plan_n_cnt": 8,
    "plan_tail_wave_num": 4,
    "plan_resident": "none",
}
RELOADING |= {"plan_base_m": 128, "plan_base_n": 128, "l1_bytes": 300, "l1_size": 500}
TWO_BUFFERS = {
    "dominant_pipe": MTE2,
    "dominant_util": 0.6,
    "mte2_stall": 0.4,
    "mean_load_bytes": 32768,
    "plan_l1_stages": 2,
}

# Rule: (the setting, the fact that decides, its value when the rule holds, its value in the near miss)
CASES = {
    "no_compute": (ON_CUBE, "lacks_compute", True, False),
    "one_core_active": (SUMMARY, "active_cores", 1, 2),
    "severe_imbalance": (SUMMARY, "imbalance_ratio", 2.1, 2.0),
    "idle_blocks": (SUMMARY | {"launched_cores": 40}, "working_cores", 30, 31),
    "too_little_work": (SUMMARY | {"dominant_util": 0.4, "mte2_overlap": 0.05}, "main_util", 0.09, 0.1),
    "start_and_drain": (ON_CUBE | {"dominant_util": 0.4, "drain_stall": 0.2}, "start_stall", 0.31, 0.29),
    "few_cores": (ON_CUBE, "core_share", 0.5, 0.55),
    "half_empty_last_round": (ON_CUBE | LAST_ROUND, "plan_tail_block_cnt", 15, 16),
    "uneven_cores": (ON_CUBE | {"finish_spread": 0.09}, "imbalance_ratio", 1.31, 1.3),
    "uneven_untraced_cores": (ON_CUBE, "untraced_imbalance", 1.31, 1.3),
    "cross_core_barrier": (ON_CUBE | {"standstill_stall": 0.2}, "active_cores", 2, 1),
    "pipe_barriers": (ON_VECTOR, "barrier_stall", 0.08, 0.07),
    "l1_single_buffer": (ON_CUBE | {"mte2_stall": 0.4, "mte2_hidden": 0.4}, "mte2_mte1_hidden", 0.49, 0.5),
    "small_loads": (ON_CUBE | LOADING, "mean_load_bytes", 16383, 16384),
    "slow_loads": (SUMMARY | LOADING | {"mte2_util": 1.0, "gm_share": 0.5}, "load_path_util", 0.69, 0.7),
    "reloaded_operand": (ON_CUBE | RELOADING, "a_bytes", 200, 201),
    "poor_tile_order": (ON_CUBE | LOADING | {"main_util": 0.5}, "mte2_overlap", 0.6, 0.61),
    "l0_single_buffer": (ON_CUBE | {"mte1_stall": 0.3, "mte1_hidden": 0}, "plan_l0_stages", 1, 2),
    "narrow_output_tile": (ON_CUBE | {"fixp_stall": 0.3, "fixp_hidden": 0.1}, "mmad_n", 15, 16),
    "l0c_single_buffer": (ON_CUBE | {"fixp_stall": 0.3, "fixp_hidden": 0.1}, "fixp_shared_per_store", 30, 31),
    "cube_and_vector_take_turns": (
        ON_CUBE | {"cube_util": 0.5, "vector_util": 0.4, "sibling_stall": 0.4}, "cube_vector_overlap", 0.0, None,
    ),
    "round_trip_through_gm": (ON_CUBE | {"cube_to_gm_bytes": 100, "sibling_stall": 0.2}, "gm_to_vector_bytes", 76, 75),
    "ub_single_buffer": (ON_VECTOR | {"mte2_stall": 0.4}, "mte2_hidden", 0.04, 0.05),
    "short_iterations": (ON_VECTOR | {"mte2_stall": 0.4, "mte2_hidden": 0.4}, "dominant_util", 0.69, 0.7),
    "shallow_queue": (ON_VECTOR | TWO_BUFFERS, "twice_fits_input", True, False),
    "stores_exposed": (ON_VECTOR | {"mte3_stall": 0.4}, "mte3_hidden", 0.29, 0.3),
    "copies_take_turns": (ON_VECTOR | {"main_util": 0, "mte2_util": 0.4}, "contended_share", 0.01, 0.03),
    "small_stores": (ON_VECTOR | {"mte3_stall": 0.4}, "mean_store_bytes", 16383, 16384),
    "bus_contention": (ON_VECTOR | {"mte2_stall": 0.5}, "contended_share", 0.31, 0.3),
    "bank_conflicts": (ON_VECTOR, "bank_conflict_share", 0.06, 0.05),
    "tiny_vector_calls": (ON_VECTOR, "vf_calls_per_subcore", 9, 8),
    "linear_sum": (ON_VECTOR, "sums_linearly", True, False),
    "serial_reduction": (ON_VECTOR | REDUCING, "vf_stall_ratio", 0.21, 0.2),
    "intermediates_in_ub": (ON_VECTOR, "ub_traffic_ratio", 1.0, 0.99),
    "no_dual_issue": (ON_VECTOR | {"dominant_pipe": VECTOR}, "exec_ipc", 1.19, 1.2),
    "register_spill": (ON_CUBE | {"scalar_stall": 0.3}, "load_store_ratio", 0.3, 0.29),
    "complex_control_flow": (ON_CUBE | {"scalar_stall": 0.3, "scalar_util": 0.5}, "flow_util", 0.11, 0.1),
    "instruction_cache": (ON_CUBE | {"icache_stall": 0.2, "instructions": 1000}, "icache_misses", 11, 10),
    "full_queue": (ON_CUBE, "queue_stall", 0.08, 0.07),
    "scalar_bound": (SUMMARY | {"scalar_stall": 0.3, "dominant_pipe": SCALAR}, "scalar_follows", False, True),
    "loop_overhead": (ON_VECTOR | {"scalar_stall": 0.3}, "load_store_ratio", 0.29, 0.3),
    "at_memory_limit": (ON_CUBE | {"bound": MTE2}, "roofline_share", 0.93, 0.91),
    "mte2_bound": (SUMMARY | LOADING, "dominant_pipe", MTE2, CUBE),
    "mte1_bound": (ON_CUBE | {"mte1_stall": 0.3}, "mte1_hidden", 0.05, 0.04),
    "fixp_bound": (ON_CUBE | {"fixp_stall": 0.05}, "last_store_stall", 0.04, 0.02),
    "mte3_bound": (ON_VECTOR | {"mte3_stall": 0.4}, "mte3_hidden", 0.3, 0.29),
    "cube_bound": (ON_CUBE, "main_util", 0.81, 0.8),
    "scalar_back_pressure": (SUMMARY, "scalar_follows", True, False),
    "simt_bound": (ON_VECTOR | {"bound": VECTOR, "main_util": 0.6}, "simt_util", 0.31, 0.3),
    "vector_bound": (ON_VECTOR | {"bound": VECTOR, "main_util": 0.6}, "simt_util", 0.3, 0.31),
    "unexplained": (ON_CUBE, "unattributed_stall", 0.08, 0.07),
    "no_single_cause": (ON_CUBE | {"dominant_util": 0.6}, "queue_stall", 0.07, 0.08),
    "one_core_traced": (ON_CUBE | {"active_cores": 1}, "cores_used", None, 1),
}  # fmt: skip

SERIAL_L0 = ON_CUBE | {"mte1_stall": 0.3, "mte1_hidden": 0.0}
OTHER_FACTS = {
    "fits": SERIAL_L0 | {"twice_fits_l0": True},
    "does not fit": SERIAL_L0 | {"twice_fits_l0": False},
    "cannot tell": SERIAL_L0,
    "two faults": SERIAL_L0 | {"queue_stall": 0.4, "total_ticks": 1000},
    "near the roofline": ON_CUBE | {"queue_stall": 0.4, "roofline_share": 0.8, "total_ticks": 1000},
    "other work": SERIAL_L0 | {"mte1_work": 0.9, "knock_on": 0.05, "total_ticks": 1000},
    "knock-on": SERIAL_L0 | {"mte1_work": 0.5, "knock_on": 0.05, "total_ticks": 1000},
    "one option": ON_CUBE | LOADING | {"can_hold_operand": False, "can_slide_window": False},
    "no option": ON_CUBE
    | LOADING
    | dict.fromkeys(("can_hold_operand", "can_slide_window", "can_narrow_inputs"), False),
    "calls and stalls": ON_VECTOR | {"vf_calls_per_subcore": 9, "mte2_stall": 0.8, "mte2_hidden": 0.0},
    "stopped": CASES["too_little_work"][0] | {"main_util": 0.05, "imbalance_ratio": 1.5},
    "copy only": SUMMARY
    | {"on_cube": False, "on_vector": True, "dominant_util": 0.4, "mte2_util": 0.4, "mte3_util": 0.4},
}


@pytest.fixture(scope="module")
def found():
    schemas = []

    def spy(steps):
        schemas.append(steps.select("FROM facts").schema)
        return findings(steps)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "findings", spy)
        analyse({"empty": []})
    facts = OTHER_FACTS | {
        (rule, holds): setting | {name: values[not holds]}
        for rule, (setting, name, *values) in CASES.items()
        for holds in (True, False)
    }
    assert {name for row in facts.values() for name in row} <= set(schemas[0].names)
    with new_connection(1) as connection, analysis_steps(connection) as steps:
        numbered = [row | {"run": number} for number, row in enumerate(facts.values())]
        steps.provide({"facts": pa.Table.from_pylist(numbered, schemas[0])})
        rows = findings(steps).to_pylist()
    return {key: [row for row in rows if row["run"] == number] for number, key in enumerate(facts)}


def names(rows):
    return [row["rule"] for row in rows]


def test_every_rule_has_a_case():
    assert list(CASES) == [rule["name"] for rule in rules()]


def test_labels_and_findings_make_up_the_27_subtypes_and_five_more():
    assert len({*subtype_names(), *(rule["subtype"] for rule in rules() if "subtype" in rule)}) == 27 + 5


@pytest.mark.parametrize("rule", CASES)
def test_rule_and_its_near_miss(found, rule):
    assert rule in names(found[rule, True])
    assert rule not in names(found[rule, False])


def test_a_second_buffer_is_advised_only_where_it_fits(found):
    assert found["fits"][0]["advice"] == "Double-buffer L0A and L0B."
    assert "does not fit" in found["does not fit"][0]["advice"]
    assert "cannot be told" in found["cannot tell"][0]["advice"]


def test_findings_are_ranked_by_gain(found):
    assert [(row["rule"], row["gain_ticks"]) for row in found["two faults"]] == [
        ("full_queue", 400),
        ("l0_single_buffer", 300),
    ]


@pytest.mark.parametrize(("facts", "ticks"), [("near the roofline", 200), ("other work", 100), ("knock-on", 350)])
def test_a_gain_stops_at_the_roofline_and_at_the_work_that_is_left(found, facts, ticks):
    assert found[facts][0]["gain_ticks"] == ticks


def test_advice_leaves_out_what_the_plan_does_or_cannot_do(found):
    assert found["one option"][0]["advice"] == "Load fewer bytes for each result: use a smaller type."
    assert "no simple change" in found["no option"][0]["advice"]


def test_with_events_the_larger_gain_comes_before_the_shape_of_vector_functions(found):
    assert names(found["calls and stalls"]) == ["ub_single_buffer", "tiny_vector_calls"]


def test_too_little_work_ends_the_procedure_but_spares_a_busy_copy_kernel(found):
    assert names(found["stopped"]) == ["too_little_work"]
    assert "too_little_work" not in names(found["copy only"])


def test_a_connection_takes_the_thresholds_of_each_analysis():
    with new_connection(1) as connection:
        for limit, is_poor in ((0.9, True), (0.1, False)):
            with analysis_steps(connection, load_thresholds() | {"partial_overlap": limit}) as steps:
                assert steps.select("SELECT overlap_is_poor(0.5, 0) AS poor")["poor"].to_pylist() == [is_poor]
