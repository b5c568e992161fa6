"""Pitches, scales and groups in case files."""

import pyarrow as pa
import pytest

from pipeline.bmm.cases import CASES, case_records, case_table
from pipeline.errors import InputError
from pipeline.jobs.sweep.candidates import case_keys
from pipeline.readers.cases.read import read_cases


def read(tmp_path, header, cells):
    (tmp_path / "c.csv").write_text(f"n,k,{header}\n64,32,{cells}\n")
    return read_cases(tmp_path / "c.csv")


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("group_sizes", '"[12, 0, 7]"', {"batch_a": 1, "batch_b": 3, "m": 19, "group_sizes": "12 0 7"}),
        ("batch,m,group_sizes", "8,96,Zipf:1.2 rows=48", {"batch_a": 1, "group_sizes": "zipf 1.2 rows 48"}),
        ("batch,m,op_type", "8,96,GroupedMatmul", {"batch_a": 8, "group_sizes": "equal"}),
        ("batch_b,m,op_type", "8,96,GroupedMatmul", {"batch_a": 1, "group_sizes": "uniform"}),
        ("batch,m,op_type", "8,4,TransposeBatchMatMul", {"pitch_a": 0, "pitch_c": 8 * 64}),
        ("m,dtype", "4,mxfp8", {"dtype_a": "fp8", "scale_kind": "mx"}),
        ("m,dtype,scale_kind", "4,int8,Per-Token", {"scale_kind": "per_token"}),
        ("m,group_size,scale", "4,128,0.125", {"group_sizes": "", "group_size": "128", "scale": "0.125"}),
    ],
)
def test_what_a_row_implies(tmp_path, header, cells, expected):
    assert read(tmp_path, header, cells).select(list(expected)).to_pylist() == [expected]


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("group_sizes", "0 0", "0 rows"),
        ("m,group_sizes", "10,8 8", "16 rows"),
        ("batch,group_sizes", "3,8 8", "lists 2 groups"),
        ("m,group_sizes", "4,random", "not a list of rows"),
        ("m,batch,group_sizes", "4,5000,uniform", "limit is 4,096"),
        ("m,pitch_a", "4,31", "at least a stored row's 32"),
        ("m,scale_kind", "4,per_token", "inputs of a byte or less"),
        ("m,scale_kind", "4,per_row", "not one of per_tensor"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, header, cells, message):
    with pytest.raises(InputError, match=f"row 2.*{message}"):
        read(tmp_path, header, cells)


def test_a_plain_case_is_the_same_whatever_its_operator_is_called_and_in_an_older_lake():
    plain, named = (case_table([{"m": 4, "n": 8, "k": 16, "op_type": name}]) for name in ("", "MatMulV2"))
    older = CASES.conform(plain.select(CASES.arrow.names[: CASES.arrow.names.index("op_type")]))
    cases = pa.concat_tables([plain, named, older])
    assert len({case_keys(cases.slice(row, 1), "")[0].as_py() for row in range(3)}) == 1
    assert (case_records(cases) == case_records(plain)).all()
