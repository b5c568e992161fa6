import subprocess
import sys
from contextlib import suppress

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.bmm.cases import CASES, case_records
from pipeline.errors import InputError
from pipeline.readers.cases.read import has_plan, is_profile, read_cases, shape_cases
from pipeline.report.output import write_table

DEFAULTS = {column.name: column.default for column in CASES.columns}


@pytest.fixture
def read(tmp_path):
    def cases(text):
        (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
        return read_cases(tmp_path / "cases.csv")

    return cases


def stated(table, row=0):
    """The fields that differ from their defaults."""
    return {name: value for name in CASES.arrow.names[1:] if (value := table[name][row].as_py()) != DEFAULTS[name]}


@pytest.mark.parametrize(
    "text",
    [
        "batch_a,batch_b,m,n,k,dtype_a,dtype_b,dtype_c,trans_b\n8,8,2,3,4,fp16,fp16,fp16,1",
        "B,M,K,N,DType,TransposeB\n8.0,2,4,3,float16,Yes",
        "Batch Size,M,N,K,InputDtypes,transA,transB\n8,2,3,4,float16;float16,N,T",
        "batch,batch_a,m,M,n,k,dtype,dtype_a,trans_b\n8,,2,2,3,4,torch.half,f16,TRUE",
        'shape,dtype,adj_x2\n"8,2,3,4",fp16,true',
        "a_shape,b_shape,dtype_in,trans_b\n8x2x4,8x3x4,fp16,1",
        "input_shapes,input_dtypes,attributes\n\"((8,2,4),(8,3,4),None)\",\"('float16','float16')\",{'adj_x2':True}",
        'Input Shapes,dtype,trans_b\n"8,2,4;8,3,4",fp16,1',
    ],
)
def test_every_layout_gives_the_same_case(read, text):
    cases = read(text)
    assert cases.schema == CASES.arrow
    assert not is_profile(cases)
    assert cases["case_id"].to_pylist() == ["8x2x3x4_fp16_tb"]
    types = dict.fromkeys(("dtype_a", "dtype_b", "dtype_c"), "fp16")
    assert stated(cases) == {"batch_a": 8, "batch_b": 8, "m": 2, "n": 3, "k": 4, "trans_b": True, **types}


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("batch_a", "8", {"batch_a": 8}),
        ("batch,batch_b", "8,1", {"batch_a": 8}),
        ("batch,dtype,out_nd", ",,", {}),
        ("dtype", "fp8", {"dtype_a": "fp8", "dtype_b": "fp8"}),
        ("dtype,dtype_b", "bf16,int8", {"dtype_b": "int8"}),
        ("dtype,enable_hf32", "fp32,1", {"dtype_a": "hf32", "dtype_b": "hf32", "dtype_c": "fp32"}),
        ("batch_shape_a", "2x4", {"batch_a": 8, "batch_shape_a": "2x4"}),
        ("batch,batch_shape_a", "8,2x4", {"batch_a": 8, "batch_b": 8, "batch_shape_a": "2x4", "batch_shape_b": "2x4"}),
        (
            "batch,batch_shape_a,batch_shape_b",
            "6,2x1,3",
            {"batch_a": 2, "batch_b": 3, "batch_shape_a": "2x1"},
        ),
    ],
)
def test_shorthands_and_defaults(read, columns, cells, expected):
    assert stated(read(f"m,n,k,{columns}\n2,3,0,{cells}\n")) == {"m": 2, "n": 3, "k": 0} | expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,n,k\n", "no cases"),
        ("m,n\n1,2", "no k; give m, n and k"),
        ("m,n,k\n1,2,3\n0,2,3", "cases.csv, row 3, m: m must be from 1"),
        ("M,n,k\n,2,3", "row 2, M: is empty"),
        ("m,n,k\n1,2,3000000000", "k must be from 0 to 2,147,483,647"),
        ("m,n,k\n2000000,2000000,2000000", "above the limit"),
        ("m,n,k,batch\n1,2,3,NaN", "'NaN' is not a number"),
        ("m,n,k,dtype\n1,2,3,bf61", r"row 2, dtype: unknown dtype 'bf61' \(did you mean bf16"),
        ("m,n,k,trans_b\n1,2,3,2", "not true or false"),
        ("m,n,k,batch_a,batch_b\n1,2,3,8,2", "8 and 2 do not broadcast"),
        ("m,n,k,batch_shape_a,batch_shape_b\n1,2,3,2x4,4x2", "do not broadcast"),
        ("m,n,k,batch_shape_a\n1,2,3,2x2x2x2x2", "more than 4 batch axes"),
        ("m,n,k,batch_a,batch_shape_a\n1,2,3,9,2x4", "batch_a: is 9, but other columns make it 8"),
        ("m,n,k,batch,batch_a,batch_b\n1,2,3,8,4,4", "batch: is 8, but other columns make it 4"),
        ("m,n,k,bias_batched\n1,2,3,1", "needs has_bias"),
        ("m,n,k,trans_b,TransposeB\n1,2,3,0,1", "TransposeB: gives trans_b = True, but trans_b gives False"),
        ("m,n,k,dtype,dtype_a,dtype_b\n1,2,3,fp8,fp16,fp16", "dtype: is fp8"),
        ("m,a_shape,b_shape\n5,2x4,4x3", "gives m = 2, but m gives 5"),
        ("a_shape,b_shape\n2x4,3x4", "has K = 4 and B .* has K = 3; check trans_a"),
        ("a_shape,b_shape,bias_shape\n8x2x4,4x3,7x1x3", "must be one row of N = 3"),
        ('op_name,input_shapes\nconv2d,"((2,4),(4,3))"', "not a plain or batched matmul"),
        ("m,n,k,tran_b\n1,2,3,1", "unknown column 'tran_b' .did you mean trans_b"),
        ("m,n,k,bacth\n1,2,3,8", "did you mean batch"),
        ("m,n,k,n_batch_items\n1,2,3,8", "did you mean batch"),
        ("m,n,k,elements\n1,2,3,float16", "did you mean dtype"),
        ("m,n,k,layout\n1,2,3,NT", "did you mean trans_a and trans_b"),
        ("m,n,k,base_m,used_cores\n1,2,3,16,4", "did you mean plan_used_core_num"),
        ("m,n,k,plan_base_m,base_m\n1,2,3,16,32", "gives plan_base_m = 32"),
    ],
)
def test_a_refusal_names_the_row_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_other_columns_are_carried_through_as_written(read):
    cases = read("case_id,name,m,n,k,SKU,type,note,Ticket\n=1+1,层,1,2,3,910B2,attention,fine,007\n")
    assert cases.drop_columns(CASES.arrow.names[1:]).to_pylist() == [
        {"case_id": "=1+1", "device": "910B2", "name": "层", "type": "attention", "note": "fine", "Ticket": "007"}
    ]
    assert not has_plan(cases).any()


def test_one_name_never_stands_for_two_cases(read):
    cases = read("name,m,n,k\na,1,1,1\na,2,1,1\na#2,3,1,1\na,1,1,1\n,4,1,1\n")
    assert cases["case_id"].to_pylist() == ["a", "a#3", "a#2", "a", "1x4x1x1_bf16"]


@pytest.mark.parametrize("prefix", ["", "plan_"])
def test_plans(read, prefix):
    cases = read(f"m,n,k,{prefix}branch,{prefix}base_m,{prefix}fixpipe_unitflag\n1,2,3,转Matmul,32.0,Y\n1,2,3,,,\n")
    assert cases.drop_columns(CASES.arrow.names).to_pylist()[0] == {
        "plan_branch": "ToMatmul",
        "plan_base_m": 32,
        "plan_fixpipe_unitflag": True,
    }
    assert has_plan(cases).tolist() == [True, False]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_what_we_write_reads_back(read, tmp_path, name):
    cases = read("name,a_shape,b_shape,bias_shape,base_m,tag\n=1+1,5x1x2x4,5x3x4x7,15x1x7,16,'x\nb,2x4,4x7,,,\n")
    write_table(cases, tmp_path / name)
    assert read_cases(tmp_path / name) == cases


def test_parquet_as_pandas_writes_it(tmp_path):
    columns = {"M": [2.0], "n": [3], "k": pa.array([4], pa.int16()), "batch": [float("nan")], "score": [0.5]}
    write_table(pa.table(columns | {"dtype": pa.array(["bf16"]).dictionary_encode()}), tmp_path / "a.parquet")
    cases = read_cases(tmp_path / "a.parquet")
    assert (stated(cases), cases["score"][0].as_py()) == ({"m": 2, "n": 3, "k": 4}, 0.5)


def test_the_shape_option():
    cases = shape_cases(["8,2,3,4", "2x3x4"], "fp8", trans_a=True, has_bias=None)
    assert cases["case_id"].to_pylist() == ["8x2x3x4_fp8_ta", "1x2x3x4_fp8_ta"]
    for text, message in {"8,2": "four numbers B,M,N,K", "1,0,3,4": "m must be from 1", "": "no m"}.items():
        with pytest.raises(InputError, match=f"--shape {text}.*{message}"):
            shape_cases([text])


def test_reading_cases_imports_nothing_slow():
    slow = "{'numba', 'duckdb', 'pydantic', 'scipy', 'pyarrow.acero', 'pyarrow.parquet'}"
    code = f"import sys, pipeline.readers.cases.read as c; c.shape_cases(['1,2,3']); print({slow} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@settings(max_examples=100)
@given(st.text("()[]{},;:'012x None", max_size=24), st.sampled_from(["{}", "{'adj_x1': 1}", "{1: [}", "[]", "{[]: 1}"]))
def test_any_tuple_cell_gives_a_case_or_an_input_error(tmp_path_factory, shapes, attributes):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text(f'input_shapes,attributes\n"{shapes}","{attributes}"\n')
    with suppress(InputError):
        assert case_records(read_cases(path))["batch"][0] >= 1


def test_the_catlass_file(shared_data):
    cases = read_cases(shared_data / "cases/catlass_matmul.csv")
    types = dict.fromkeys(("dtype_a", "dtype_b", "dtype_c"), "fp16")
    assert (cases.num_rows, cases["case_id"][0].as_py()) == (100, "matmul_case_1")
    assert stated(cases) == {"m": 2048, "k": 8192, "n": 3072, "trans_b": True, **types}


def test_the_operator_teams_files(shared_data):
    cases = read_cases(shared_data / "cases/ttk_kernel_batch_mat_mul_v3_basic_st.csv")
    assert cases.num_rows == 20
    expected = {
        2: {"batch_b": 520, "m": 128, "n": 512, "k": 60, "trans_a": True, "trans_b": True, "has_bias": True},
        10: {"batch_a": 210, "dtype_a": "hf32", "dtype_c": "fp32"},
        13: {"batch_b": 563, "m": 1, "n": 154, "k": 3508, "b_nz": True},
        14: {"batch_a": 73 * 13, "batch_shape_b": "73x13", "m": 247, "n": 253, "k": 0},
    }
    for row, fields in expected.items():
        assert fields.items() <= stated(cases, row).items()
    tilings = read_cases(shared_data / "cases/vendor_tiling_expected.csv")
    assert tilings.num_rows == 22 - 3  # Three rows are inputs that the operator rejects.
    assert {"batch_shape_a": "5x256x8", "batch_shape_b": "5x1x8", "n": 200}.items() <= stated(tilings, 13).items()
    assert stated(tilings, 14)["bias_batched"]
