import pyarrow as pa

from pipeline.report.output import write_result


def test_a_result_is_rewritten_but_what_the_user_typed_into_it_is_kept(tmp_path):
    path = tmp_path / "result_recommend.csv"
    for m in (1, 2):
        write_result(pa.table({"m": [m]}), path)
    assert [file.read_text() for file in tmp_path.glob("*.csv")] == ["m\n2\n"]
    path.write_text("m,measured_us\n2,7.5\n")
    write_result(pa.table({"m": [3]}), path)
    assert path.read_text() == "m\n3\n"
    assert [file.read_text() for file in tmp_path.glob("*.kept-*.csv")] == ["m,measured_us\n2,7.5\n"]
