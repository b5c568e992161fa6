import sqlite3
from contextlib import closing

import pytest

from pipeline.errors import InputError
from pipeline.readers.cases.read import is_profile, read_cases
from pipeline.readers.timings.measurements import holds_timings, read_measurements

START = 1_736_410_576_375_315_901  # Beyond what a float holds exactly.


def write_database(path, blocks="blockDim", shapes='"8,32;64,32"'):
    """Two calls of a matmul, of 10.001 and 10.003 µs, a Cast, and a copy that is no compute task."""
    texts = ["MatMulV2", "Cast", "AI_CORE", shapes, '"8,64"', "FLOAT16;FLOAT16", "FORMAT_ND", "aic_mte2_time"]
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"""
            CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT);
            CREATE TABLE COMPUTE_TASK_INFO (
                name, globalTaskId INTEGER PRIMARY KEY, {blocks}, taskType, opType, inputFormats, inputDataTypes,
                inputShapes, outputFormats, outputDataTypes, outputShapes
            );
            CREATE TABLE TASK (startNs, endNs, deviceId, globalTaskId, taskType, streamId, taskId);
            CREATE TABLE TASK_PMU_INFO (globalTaskId, name, value);
            INSERT INTO TASK_PMU_INFO VALUES (1, 7, 4000), (2, 7, 9000), (3, 7, 6000);
        """)
        database.executemany("INSERT INTO STRING_IDS VALUES (?, ?)", enumerate(texts))
        for task, kind, length in ((1, 0, 10_001), (2, 1, 500), (3, 0, 10_003), (4, None, 20)):
            database.execute("INSERT INTO TASK VALUES (?, ?, 0, ?, 2, 0, 0)", (START, START + length, task))
            if kind is not None:
                database.execute("INSERT INTO COMPUTE_TASK_INFO VALUES (0, ?, 4, 2, ?, 6, 5, 3, 6, 5, 4)", (task, kind))
    return path


@pytest.mark.parametrize(("name", "blocks"), [("run #1?.db", "blockDim"), ("run.sqlite", "blockNum")])
def test_a_database_is_a_profile(tmp_path, name, blocks):
    path = write_database(tmp_path / name, blocks)
    assert is_profile(read_cases(path))
    tables = read_measurements(path, "910B2")
    assert tables["measurements"].select(["case_id", "calls", "measured_us", "mte2_us", "block_dim"]).to_pylist() == [
        {"case_id": "1x8x64x32_fp16_tb", "calls": 2, "measured_us": pytest.approx(10.002), "mte2_us": 5, "block_dim": 4}
    ]
    assert tables["measurement_accounting"]["row_count"].to_pylist() == [2, 1]
    assert list(tmp_path.iterdir()) == [path]


def test_a_database_beside_its_own_export_is_not_counted_twice(tmp_path):
    path = write_database(tmp_path / "ascend_pytorch_profiler_0.db")
    assert holds_timings(path)
    (tmp_path / "kernel_details.csv").touch()
    assert not holds_timings(path)


def test_databases_that_cannot_be_used_say_why(tmp_path):
    (tmp_path / "text.db").write_text("m,n,k\n" * 100)
    (tmp_path / "other.db").touch()
    write_database(tmp_path / "level0.db", shapes="N/A")
    causes = {"text": "not a readable profiler database", "other": "no table of kernels", "level0": "no tensor shapes"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_cases(tmp_path / f"{name}.db")


def test_a_real_database_has_the_shapes_of_its_models_table(shared_data):
    database = read_cases(shared_data / "board/ascend_pytorch_profiler_0.db")
    table = read_cases(shared_data / "profiles/kernel_details_24core.csv")
    assert database.num_rows == 9
    shapes = table.column_names[: table.column_names.index("measured_us")]
    assert database.select(shapes) == table.select(shapes)


def test_ingest_finds_a_database_in_a_folder(npupipe, tmp_path):
    (tmp_path / "profile").mkdir()
    write_database(tmp_path / "profile/msprof_1.db")
    assert npupipe("ingest", "profile", "--device", "910B2").code == 0
    assert npupipe("sql", "SELECT m, calls FROM measurements", "--format", "csv").out == "m,calls\n8,2\n"
