"""Lists of shapes as other people and other tools write them."""

import json

import pytest

from pipeline.errors import InputError
from pipeline.readers.cases.read import is_profile, read_cases

PER_OPERATOR = "Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,Average Duration(us)\n"
VIEWS = "api_name,tensor_view_shapes,tensor_dtypes"


@pytest.fixture
def read(tmp_path):
    def cases(text, name="cases.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return read_cases(tmp_path / name)

    return cases


def described(cases):
    """Such as 4x32x16x64 fp16>fp16 trans_b."""
    flags = ("trans_a", "trans_b", "has_bias", "b_nz")
    return [
        " ".join(["{batch_a}x{m}x{n}x{k} {dtype_a}>{dtype_c}".format(**case), *filter(case.get, flags)])
        for case in cases.to_pylist()
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff名称,批大小,M,N,K,转置B,备注\n注意力,64,128,128,512,1,x", "64x128x128x512 bf16>bf16 trans_b"),
        ("批量,M(行),列数(N),K维度,精度,A是否转置,偏置\n8,2,3,4,半精度,是,有", "8x2x3x4 fp16>fp16 trans_a has_bias"),
        ("批次数(batch),M,N,K,精度,输出类型,右矩阵转置\n8,2,3,4,通过,fp32,不转置", "8x2x3x4 bf16>fp32"),
        ("左矩阵形状,右矩阵形状,数据类型\n8x2x4,8x4x3,int8", "8x2x3x4 int8>bf16"),
        ("m,n,k,transA,transB\n64,64,64,N,C", "1x64x64x64 bf16>bf16 trans_b"),
        ("m,n,k,transa,transb,dtype\n2,3,4,CUBLAS_OP_T,CblasNoTrans,f16_r", "1x2x3x4 fp16>fp16 trans_a"),
        (PER_OPERATOR + '"4,1024;512,1024",INT8;INT8,ND;ND,"4,512",DT_BF16,13.0', "1x4x512x1024 int8>bf16 trans_b"),
        (PER_OPERATOR + '"8,96;3,6,16,16",FLOAT16,ND;FRACTAL_NZ,"8,40",FLOAT16,5', "1x8x40x96 fp16>fp16 b_nz"),
        ('name,input_shapes,output_shapes\nq,"4,8;6,8","4,6"', "1x4x6x8 bf16>bf16 trans_b"),
        (
            'operator,case_id,input_shape,dtype\nGemm,1,"[[512, 256], [256, 1024]]","[""float16"", ""float16""]"',
            "1x512x1024x256 fp16>fp16",
        ),
        (
            'operator,input_shape,attrs\nGemm,"[[2,4],[3,4],[2,3]]","{""transB"": true}"\nExp,"[[4,4],[4,4]]",{}',
            "1x2x3x4 bf16>bf16 trans_b",
        ),
        ('shape\n"(8,2,4),(8,4,3)"', "8x2x3x4 bf16>bf16"),
        (
            "testcase_name,tensor_view_shapes,tensor_dtypes\n"
            "c1,\"((4,32,64),(4,64,16),(4,32,16))\",\"('float16','float16','float16')\"",
            "4x32x16x64 fp16>fp16",
        ),
        (VIEWS + '\naclnnMm,"((1,4),(4,3),(1,3))",fp16;fp16;fp32', "1x1x3x4 fp16>fp32"),
        (VIEWS + '\naclnnAddmm,"((3,),(2,4),(4,3),(2,3))",fp16', "1x2x3x4 fp16>fp16 has_bias"),
        (VIEWS + '\ntorch.baddbmm,"((8,2,3),(8,2,4),(8,4,3))",fp16', "8x2x3x4 fp16>fp16"),
        (VIEWS + '\ntorch.nn.functional.linear,"((2,4),(3,4),(3,))",fp16', "1x2x3x4 fp16>fp16 trans_b has_bias"),
        (VIEWS + '\ntorch.matmul,"((2,4),(4,))",fp16', "1x2x1x4 fp16>fp16"),
        (
            VIEWS + ',tensor_view_strides\naclnnMm,"((2,4),(4,3),(2,3))",fp16,"((4,1),(1,4),(3,1))"',
            "1x2x3x4 fp16>fp16 trans_b",
        ),
    ],
)
def test_each_way_to_list_shapes(read, text, expected):
    cases = read(text)
    assert described(cases) == [expected]
    assert not is_profile(cases)  # So it needs no --device.


def test_gbk(read):
    cases = read("case_id,m,n,k,备注\n注意力,128,128,512,第一层\n", encoding="gbk")
    assert cases.select(["case_id", "k", "备注"]).to_pylist() == [{"case_id": "注意力", "k": 512, "备注": "第一层"}]


def test_an_atk_list(read):
    def call(number, operator, *shapes, attributes=(), **more):
        tensors = [{"name": f"x{index}", "dtype": "fp16", "shape": shape} for index, shape in enumerate(shapes)]
        return {"id": number, "aclnn_name": operator, "inputs": [*tensors, *attributes], **more}

    transposed = {"name": "transB", "type": "attr", "dtype": "int", "shape": None, "range_values": [1]}
    calls = [
        call(0, "BatchMatMul", [4, 32, 64], [4, 64, 16]),
        call(1, "Gemm", [2, 4], [3, 4], [3], attributes=[transposed], expected_error_msg=""),
        call(2, "Mm", [2, 4], [5, 3], expected_error_msg="K differs"),
        call(3, "Add", [4, 4], [4, 4]),
    ]
    cases = read(json.dumps(calls), "atk.json")
    assert described(cases) == ["4x32x16x64 fp16>fp16", "1x2x3x4 fp16>fp16 trans_b has_bias"]
    assert cases["case_id"].to_pylist() == ["0", "1"]


def test_json_rows(read):
    assert described(read('[{"m": 2, "n": 3, "k": 4, "trans_b": true}]', "a.json")) == ["1x2x3x4 bf16>bf16 trans_b"]
    for text in ('{"m": 2}', "[{", "[" * 100_000):
        with pytest.raises(InputError, match="not a table in JSON"):
            read(text, "a.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,n,k,每批矩阵数\n1,2,3,8", "did you mean batch"),
        ("m,n,k,是否转置\n1,2,3,是", "did you mean trans_a and trans_b"),
        ("m,n,k,has_bias\n1,2,3,C", "not true or false"),
        ('operator,input_shape\nAdd,"[[4,4],[4,4]]"', "'Add' is not a plain or batched matmul"),
        (PER_OPERATOR + '"4,4;4,4",FLOAT,ND,"4,4",FLOAT,1\n"4,8;4,8",FLOAT,ND,"4,8",FLOAT,1', "names no operator"),
    ],
)
def test_what_could_be_misread_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_unused_columns_and_defaults_are_named_together(npupipe, tmp_path):
    (tmp_path / "a.csv").write_text("heads,m,n,k,dtype,trans_b\n64,16,16,16,fp16,1\n")
    note = npupipe("recommend", "a.csv", "-o", "result.csv").err
    assert "columns not used: heads." in note
    assert "by default: batch 1, trans_a false" in note
    assert "not used" not in npupipe("evaluate", "result.csv").err
    (tmp_path / "b.csv").write_text("m,n,k\n16,16,16\n")
    assert "not used" not in npupipe("recommend", "b.csv").err
