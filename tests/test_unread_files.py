import pytest


@pytest.mark.parametrize(
    "command",
    [
        "diagnose {}",
        "ingest {}",
        "recommend {}",
        "evaluate {}",
        "verify {}",
        "sweep {}",
        "recommend --shape 1,8,8,8 --params {}",
        "compare {0} {0}",
        "sql {}",
    ],
)
@pytest.mark.parametrize(
    ("name", "what"), [("visualize_data.bin", "MindStudio Insight"), ("a.npu.rep", "packed report")]
)
def test_a_vendors_binary_file_is_named(npupipe, tmp_path, command, name, what):
    (tmp_path / name).write_bytes(b"npu-rep\0\xff\x01" * 20)
    outcome = npupipe(*command.format(name).split())
    assert outcome.code == 2
    assert what in outcome.err
    assert "give `diagnose` or `ingest`" in outcome.err


@pytest.mark.parametrize(("name", "what"), [("PipeUtilization.csv", "`msprof op`"), ("trace.json", "simulator output")])
def test_a_result_is_no_list_of_cases(npupipe, tmp_path, name, what):
    (tmp_path / name).write_text("block_id,aic_time(us)\n0,1\n")
    assert what in npupipe("recommend", name).err


def test_a_name_alone_does_not_refuse_cases(npupipe, tmp_path):
    (tmp_path / "l2cache.csv").write_text("m,n,k\n16,16,16\n")
    assert npupipe("recommend", "l2cache.csv").code == 0


def test_a_folder_of_unread_files_names_one(npupipe, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/visualize_data.bin").touch()
    assert "visualize_data.bin is msprof's data" in npupipe("diagnose", "run").err


def test_a_folder_of_results_is_no_list_of_cases(npupipe, tmp_path):
    (tmp_path / "run/simulator").mkdir(parents=True)
    assert "a folder of results" in npupipe("recommend", "run").err


@pytest.mark.parametrize(
    ("start", "what"),
    [(b"PK\3\4", ".xlsx"), (b"PAR1", ".parquet"), (b"\x1f\x8b", ".gz"), (b"\x7fELF\2", "binary data")],
)
def test_a_file_with_another_name_is_known_by_its_bytes(npupipe, tmp_path, start, what):
    (tmp_path / "data").write_bytes(start + b"\0\xff\xff" * 9)
    error = npupipe("recommend", "data").err
    assert (what in error, "CSV" in error) == (True, False)
