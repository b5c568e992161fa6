import shutil

import pytest

from pipeline.errors import InputError
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces.launch import read_launch
from tests.readers.traces import writers
from tests.readers.traces.writers import cube_kernel, npusim_events, report_folder, write_json

ONE_STEP = list(cube_kernel(1))
SUMMARY = {
    "kernel_info": {"kernel_total_clocks": 3300, "ai_core_active": 2},
    "pipe_utilization": {"pipeline_util_summary": {"AIC_CUBE": {"mean": 0.3, "per_core": [0.32, 0.28]}}},
    "top_level_diagnosis": {"dominant_pipeline": "AIC_MTE2", "imbalance_ratio": None},
}


def counts(*paths, **options):
    """The events of each run, in units of one core's kernel."""
    runs = (read_launch(launch, **options)["runs"] for launch in find_inputs(paths).launches)
    return [count / len(ONE_STEP) for table in runs for count in table["event_count"].to_pylist()]


def test_copies_are_never_counted_twice(tmp_path, read):
    for core in (0, 1):
        writers.write_npusim(tmp_path, ONE_STEP, core)
    folder = report_folder(tmp_path)
    copies = ["core_0/trace_core0.json.gz", "core_0/trace_core0_smart_pipe.json", "core_0_tracing_report_0.json"]
    for name in (*copies, "core_0/core_0_critical_path_report_0.json"):
        write_json(folder / name, npusim_events(ONE_STEP))
    writers.write_merged(tmp_path, ONE_STEP)
    write_json(tmp_path / "report" / "trace_allchips.json", npusim_events(ONE_STEP, merged_as="CHIP0.KERNEL0.CORE0"))
    (tmp_path / "link").symlink_to(tmp_path)
    assert counts(tmp_path, folder) == [2]
    assert read()["ingest_accounting"]["outcome"].to_pylist().count("copy of a richer source") == 5
    assert counts(tmp_path, cores=frozenset({1, 7})) == [1]


def test_a_record_wins_and_keeps_the_summary_of_its_report(tmp_path):
    for launch, cores in (("0000_fill", 2), ("0001_matmul", 3)):
        writers.write_record(tmp_path, ONE_STEP, range(cores), launch)
        writers.write_npusim(tmp_path, ONE_STEP, launch=f"kernel_{launch}")
    write_json(report_folder(tmp_path, "kernel_0001_matmul") / "summary.json", SUMMARY)
    writers.write_record(tmp_path, ONE_STEP, range(4), "0002_without_a_report")
    assert sorted(counts(tmp_path)) == [2, 3, 4]
    assert [launch.record.name for launch in find_inputs([tmp_path]).launches if launch.summary] == ["0001_matmul.db"]


def test_chips_and_runs_are_kept_apart(tmp_path):
    for chip in (0, 1):
        record = writers.write_record(tmp_path / "scratch", ONE_STEP, range(chip + 2))
        (tmp_path / "a/record" / f"chip{chip}").mkdir(parents=True)
        record.rename(tmp_path / "a/record" / f"chip{chip}" / record.name)
        report = tmp_path / "a/report" / f"chip{chip}_result/results/0000_kernel_reports"
        write_json(report / "core_0/trace_core0.json", npusim_events(ONE_STEP))
    writers.write_npusim(tmp_path / "b", ONE_STEP)
    writers.write_merged(tmp_path / "b" / "nested", ONE_STEP)
    writers.write_merged(tmp_path, ONE_STEP)
    assert counts(tmp_path) == [2, 3, 1, 1, 1]


def test_a_lone_merged_trace_gives_a_run_for_each_launch(tmp_path):
    places = ("CHIP0.KERNEL0.CORE0", "CHIP0.KERNEL0.CORE1", "CHIP1.KERNEL0.CORE0")
    write_json(
        tmp_path / "trace_allchips.json", [e for place in places for e in npusim_events(ONE_STEP, merged_as=place)]
    )
    assert counts(tmp_path) == [2, 1]


def test_msprof_is_read_once(tmp_path, read):
    writers.write_msprof(tmp_path, ONE_STEP)
    writers.write_msprof(tmp_path, ONE_STEP, core=1)
    assert counts(tmp_path) == [2]
    writers.write_msprof_all_cores(tmp_path, ONE_STEP)
    next(tmp_path.rglob("core1*.csv")).unlink()  # This file of all cores has only core 0.
    assert set(read()["ingest_accounting"]["dialect"].to_pylist()) == {"msprof_all_cores", None}


def test_naming_one_chunk_reads_them_all(tmp_path):
    writers.write_chunks(tmp_path, ONE_STEP)
    assert counts(next(tmp_path.rglob("trace_core0_1.json"))) == [1]


def test_files_of_any_name_are_recognised_by_their_content(tmp_path):
    for name in ("Before.JSON", "After.json", "after.json.gz"):
        write_json(tmp_path / name, npusim_events(ONE_STEP))
    write_json(tmp_path / "config.json", {"layers": 2})
    assert counts(tmp_path) == [1, 1, 1]


def test_the_vendors_figures_are_stored_as_they_are(tmp_path, read):
    write_json(tmp_path / "summary.json", SUMMARY)
    span = {"name": "AIV0", "pid": 3, "tid": 2, "ts": 2.0, "dur": 8.0, "ph": "X", "args": {"utilization": "80.0%"}}
    write_json(tmp_path / "aicore_utilization.json", [writers.named(3, "Core 3"), span])
    tables = read()
    assert {row["key"]: (row["value"], row["text"]) for row in tables["vendor_summaries"].to_pylist()} == {
        "kernel_info.kernel_total_clocks": (3300, None),
        "kernel_info.ai_core_active": (2, None),
        "pipe_utilization.pipeline_util_summary.AIC_CUBE.mean": (0.3, None),
        "pipe_utilization.pipeline_util_summary.AIC_CUBE.per_core.0": (0.32, None),
        "pipe_utilization.pipeline_util_summary.AIC_CUBE.per_core.1": (0.28, None),
        "top_level_diagnosis.dominant_pipeline": (None, "AIC_MTE2"),
        "top_level_diagnosis.imbalance_ratio": (None, None),
        "aicore_utilization.3.AIV0.start_us": (2, None),
        "aicore_utilization.3.AIV0.duration_us": (8, None),
        "aicore_utilization.3.AIV0.percent": (80, None),
    }
    assert tables["runs"]["total_us"].to_pylist() == [2]


def test_a_timeline_beside_its_kernel_table_is_passed_over(tmp_path, request):
    shutil.copy(request.config.rootpath / "examples" / "op_summary.csv", tmp_path)
    write_json(tmp_path / "trace_view.json", [writers.named(7, "Ascend Hardware")])
    assert find_inputs([tmp_path]) == ([], [tmp_path / "op_summary.csv"])


def test_a_run_folder_without_times_says_what_to_run(tmp_path):
    write_json(tmp_path / "runs.json", {"run_1": {"n": 16}})
    (tmp_path / "run.py").touch()
    with pytest.raises(InputError, match=r"no run has been timed yet; run .*run\.py on the NPU host"):
        find_inputs([tmp_path])


def test_nothing_to_read(tmp_path):
    with pytest.raises(InputError, match="found no trace"):
        find_inputs([tmp_path])
    with pytest.raises(InputError, match="no such file"):
        find_inputs([tmp_path / "absent"])
