import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import InputError
from pipeline.readers.traces.core_list import parse_cores
from pipeline.readers.traces.operands import Operands, from_text, stable_texts
from tests.readers.traces.writers import named, write_instruction_table, write_json


def parsed(op, text):
    return from_text(op, stable_texts([text])[0].as_py())


@pytest.mark.parametrize(
    ("text", "cores"), [("0-2,5", {0, 1, 2, 5}), (" 0 | 31 ", {0, 31}), ("7-7", {7}), ("ALL", None)]
)
def test_core_lists(text, cores):
    assert parse_cores(text) == cores


@pytest.mark.parametrize("text", ["", "2-1", "-1", "1,,2", "0-99999999", "1.5", "\u0663", "9" * 5000])
def test_bad_core_lists(text):
    with pytest.raises(InputError, match="--cores"):
        parse_cores(text)


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 40)), min_size=1))
def test_a_core_list_selects_exactly_its_ranges(ranges):
    text = ",".join(f"{first}-{first + extra}" if extra else str(first) for first, extra in ranges)
    assert parse_cores(text) == {first + step for first, extra in ranges for step in range(extra + 1)}


@given(st.text("0123456789-,| al\n") | st.text())
def test_any_core_list_is_parsed_or_refused(text):
    try:
        cores = parse_cores(text)
    except InputError:
        return
    assert cores is None or 0 <= min(cores) <= max(cores) <= 1023


@pytest.mark.parametrize(
    ("op", "text", "fields"),
    [
        ("WAIT_FLAG", "PIPE:MTE2,TRIGGERPIPE:VEC,FLAGID:0x3,", {"producer": "MTE2"}),
        ("WAIT_FLAG", "TRIGGER PIPE:MTE3, PIPE:VEC, FLAG ID:0,", {"producer": "VECTOR"}),
        ("wait_event", "tigger_pipe:V,pipe_type:MTE2,event_id:1", {"producer": "MTE2"}),
        ("WAIT_INTRA_BLOCK", "PIPE:FIX,sync_id:17", {"producer": "FIXP", "sync_id": 17}),
        (
            "MMAD",
            '{"m": 16, "n": 32, "k": 48, "matrix_a_dtype": "bf16", "dst_addr": 64}',
            {"m": 16, "n": 32, "k": 48, "dtype": "bf16"},
        ),
        (
            "MMAD",
            "dtype:BF16F32XD:0x0XN:0x0XM:0x0XT:0xa000000030020010id:9",
            {"m": 16, "k": 32, "n": 48, "dtype": "bf16"},
        ),
        ("MMAD", "dtype:S8S32,XD:X1=0,XN:X2=0,XM:X3=0,XT:X4=0x30020010,", {"dtype": "int8"}),  # No confirmed layout.
        ("MMAD_MX", "dtype:E4M3E4M3XD:0x0XN:0x0XM:0x0XT:0x30020010id:9", {"dtype": "fp8"}),
        (
            "LOAD_2Dv2",
            "Src:L1,Dst:L0A,XD:X2=0,XN:X2=0,XM:X1=0x40300000000,Id:7id:1",
            {"bytes": 3 * 4 * 512, "src_mem": "L1", "dst_mem": "L0A"},
        ),
    ],
)
def test_operand_text(op, text, fields):
    assert parsed(op, text) == Operands(**fields)


@pytest.mark.parametrize(("matrices", "size"), [(1, 16 * 64 * 2), (4, None)])
def test_the_size_of_an_nd2nz_load_is_given_only_for_single_matrices(matrices, size, tmp_path, read):
    texts = {
        "MOV_SPR_XN": f"SPR:MTE2_NZ_PARA,XN:X3={0x1000010000 + matrices:#x},id:1",
        "MOV_OUT_TO_L1_MULTI_ND2NZ": f"Src:OUT,Dst:L1,XD:X2=0,XN:X1=0,XM:X5={16 << 48:#x},XT:X4=0x40,Dtype:B16",
    }
    events = [
        {"name": op, "ph": "X", "pid": 60, "ts": 1, "dur": 1, "args": {"detail": text}} for op, text in texts.items()
    ]
    write_json(tmp_path / "core0.cubecore0" / "trace.json", [named(60, "MTE2"), *events])
    write_instruction_table(tmp_path / "core0.cubecore0")
    assert read()["events"]["bytes"].to_pylist() == [None, size]


PIECES = [
    "XT:",
    "XM:",
    "XN:",
    "XD:",
    "X1=",
    "0x",
    "f" * 9,
    "7",
    ",",
    "id:",
    "sync_id:",
    "Dtype:",
    "B16",
    "PIPE:",
    "{",
    "}",
]
PIECES += ['"m":', "[", "1e999", "-", "Src:", "MTE2_NZ_PARA", '"matrix_a_dtype":']


@given(
    st.sampled_from(["MMAD", "LOAD_2Dv2", "MOV_OUT_TO_L1_MULTI_ND2NZ", "MOV_SPR_XN"]),
    st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=20).map("".join),
)
def test_any_operand_text_gives_values_that_fit_their_columns(op, text):
    assert all(value is None or isinstance(value, str) or 0 <= value < 1 << 41 for value in parsed(op, text))
