import codecs
import zipfile

import pyarrow as pa
import pytest
import xlsxwriter

from pipeline.errors import InputError
from pipeline.readers.cases.read import read_cases
from pipeline.readers.sheets.table_file import read_sheet
from pipeline.readers.timings.measurements import holds_timings
from pipeline.report import workbook
from pipeline.report.output import write_table


@pytest.fixture
def book(tmp_path):
    def save(*sheets, edit=lambda sheet: None):
        with xlsxwriter.Workbook(tmp_path / "表.xlsx") as file:
            for rows in sheets:
                sheet = file.add_worksheet()
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
            edit(sheet)
        return tmp_path / "表.xlsx"

    return save


def test_the_first_sheet_with_a_table_is_read_and_the_others_are_named(book, caplog):
    table = [["形状表"], [], [None, "名称", "M", "N", "K", "转置B"], [None, "007", 0.1 * 3 * 10, "1,024", 8, True]]
    cases = read_cases(book([["说明"], ["见下一页"]], table, [["m", "n", "k"], [1, 1, 1]]))
    assert cases.select(["case_id", "m", "n", "k", "trans_b"]).to_pylist() == [
        {"case_id": "007", "m": 3, "n": 1024, "k": 8, "trans_b": True}
    ]
    assert "read only the sheet 'Sheet2', and not 'Sheet3'" in caplog.text


def test_merged_cells_count_in_each_of_their_rows(book):
    def merge(sheet):
        sheet.merge_range("A1:A2", "批大小")
        sheet.merge_range("B1:D1", "形状")
        sheet.merge_range("A3:A4", 64)

    cases = read_cases(book([[], [None, "M", "N", "K"], [None, 1, 2, 3], [None, 4, 5, 6]], edit=merge))
    assert (cases["batch_a"].to_pylist(), cases["m"].to_pylist()) == ([64, 64], [1, 4])


def test_a_formula_gives_its_value_or_its_error(book):
    rows = [["m", "n", "k", "batch"], [1, 2, 3]]
    assert (
        read_cases(book(rows, edit=lambda sheet: sheet.write_formula("D2", "=2*4", None, 8)))["batch_a"][0].as_py() == 8
    )
    with pytest.raises(InputError, match="row 2, batch: '#REF!' is not a number"):
        read_cases(book(rows, edit=lambda sheet: sheet.write_formula("D2", "=#REF!", None, "#REF!")))


def test_a_stray_far_cell_and_an_empty_workbook_are_refused(book):
    with pytest.raises(InputError, match="limit of 50,000,000 cells"):
        read_cases(book([["m", "n", "k"]], edit=lambda sheet: sheet.write("XFD1048576", 1)))
    with pytest.raises(InputError, match="the file is empty"):
        read_cases(book([]))


def test_timings_in_a_workbook_are_recognised(book):
    assert holds_timings(book([["M", "N", "K", "耗时(微秒)"]]))


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "{=A1}", "007", "1-2", "1e5", "http://a.b", "<r>&</r>", "_x0041_", "注意力", "a\nb"]
    table = pa.table({"=name": texts, "count": [2**60 + 1] + [5] * 9, "time": [float("inf")] + [0.25] * 9})
    write_table(table, tmp_path / "out.xlsx")
    sheet = read_sheet(tmp_path / "out.xlsx", ("name", "count", "time"))
    assert pa.table([sheet.text("=name"), sheet.integers("count"), sheet.floats("time")], table.column_names) == table
    cells = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "<f>" not in cells and "hyperlink" not in cells and "<v>0.25</v>" in cells


def test_a_table_too_long_for_a_workbook_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="at most 2 rows"):
        write_table(pa.table({"a": [1, 2, 3]}), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("last", "mark"), [("注意力", codecs.BOM_UTF8), ("5 µs", b"")])
def test_only_a_csv_with_chinese_starts_with_the_mark_that_excel_needs(tmp_path, last, mark):
    write_table(pa.table({"name": ["a"] * 20_000 + [last]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == mark + ("name\n" + "a\n" * 20_000 + f"{last}\n").encode()


def test_a_result_in_a_workbook_reads_back(npupipe):
    assert npupipe("recommend", "--shape", "128,8,128,512", "-o", "plan.xlsx").code == 0
    assert npupipe("recommend", "--shape", "128,8,128,512", "-o", "plan.csv").code == 0
    assert npupipe("evaluate", "plan.xlsx").out == npupipe("evaluate", "plan.csv").out != ""
