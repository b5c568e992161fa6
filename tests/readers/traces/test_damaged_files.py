import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import InputError
from pipeline.readers.discovery import find_inputs
from pipeline.readers.traces import limits
from pipeline.readers.traces.chrome import stream
from pipeline.readers.traces.launch import NothingToReadError, read_launch
from tests.readers.traces import writers

EVENTS = writers.npusim_events(writers.cube_kernel(3))
CLEAN = json.dumps({"traceEvents": EVENTS, "displayTimeUnit": "ns"})
BARE = json.dumps(EVENTS)
TRICKY_ARGS = {"stack": [{"file": "a"}, {"file": "b"}], "line": '}, {"ph": "X"}, {', "ipc_value": float("nan")}

FORMS = {
    "bare array": BARE,
    "no closing bracket": BARE[:-1],
    "no closing bracket, after a comma": BARE[:-1] + ",\n",
    "a bracket added after a comma": BARE[:-1] + ",\n]\n",
    "an empty last event": json.dumps([*EVENTS, {}]),
    "byte order mark": "\ufeff" + CLEAN,
    "indented with CRLF": json.dumps(json.loads(CLEAN), indent=2).replace("\n", "\r\n"),
    "times as text": json.dumps(
        [event | {key: repr(event[key]) for key in ("ts", "dur") if key in event} for event in EVENTS]
    ),
    "metadata last": json.dumps(sorted(EVENTS, key=lambda event: event["ph"] == "M")),
    "other keys around": json.dumps({"otherData": {"a": [{}, {}]}, "traceEvents": EVENTS, "samples": [{"a": 1}] * 99}),
    "objects, braces and NaN inside": json.dumps(
        [event | {"args": event.get("args", {}) | TRICKY_ARGS} for event in EVENTS]
    ),
}


@pytest.mark.parametrize("block_bytes", [700, 1 << 19])
@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_gives_the_same_events(form, block_bytes, tmp_path, read, monkeypatch):
    path = tmp_path / "trace_core0.json"
    path.write_text(CLEAN)
    clean = read()["events"].drop_columns("run_id").to_pylist()
    monkeypatch.setattr(stream, "BLOCK_BYTES", block_bytes)
    path.write_bytes(FORMS[form].encode())
    assert read()["events"].drop_columns("run_id").to_pylist() == clean


WHOLE_MODEL = [
    writers.named(7, "Ascend Hardware"),
    {"name": "aclnnMatmul", "ph": "X", "pid": 7, "ts": "17.5", "dur": 3},
]
FAULTS = {
    "the file is empty": b"",
    "no traceEvents": b'{"a": 1}',
    "truncated": CLEAN[:-300].encode(),
    "ends in the middle": BARE[:-30].encode(),
    f"not valid JSON near byte {CLEAN.index('MMAD') - 1:,}": CLEAN.replace('"MMAD"', "MMAD").encode(),
    "wrong form.*ts": CLEAN.replace('"ts": 0', '"ts": "soon"').encode(),
    "wrong form": b"[1, 2]",
    "UTF-16": CLEAN.encode("utf-16"),
    "nested too deeply": b'[{"x":' + b"[" * 200_000,
    "no instructions$": b'{"traceEvents": []}',
    r"no instructions \(events: 1 metadata, 1 not an instruction": json.dumps(EVENTS[:2]).encode(),
    "not an instruction trace.*kernel_details": json.dumps(WHOLE_MODEL).encode(),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_trace_is_refused_with_its_cause(cause, tmp_path, read):
    (tmp_path / "trace_core0.json").write_bytes(FAULTS[cause])
    with pytest.raises(InputError, match=cause):
        read()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("trace_core0.json.gz", gzip.compress(CLEAN.encode())[:-40], "damaged gzip"),
        ("trace_core0.json.gz", CLEAN.encode(), "damaged gzip"),
        ("trace_core0_1.json", CLEAN.encode(), "chunk 0 of this trace is missing"),
        ("0000_kernel.db", b"text" * 100, "cannot be read as a record"),
        ("summary.json", b'{"kernel_info": ', "not valid JSON"),
        ("summary.json", b'{"loss": 1}', "not a summary"),
        ("summary.json", b'{"kernel_info":' + b"[" * 40 + b"]" * 40 + b"}", "limit of 32 levels"),
        ("summary.json", b"[" * 200_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_bad_files_are_refused_with_their_cause(name, content, cause, tmp_path, read):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [
        ("MAX_FILE_BYTES", 100, "larger than the limit"),
        ("EXPANSION_FREE_BYTES", 100, "expands past the limit"),
        ("MAX_EVENT_BYTES", 50_000, "no event ends within"),
        ("MAX_EVENTS", 10, "10 events a run"),
        ("MAX_DISTINCT", 5, "5 different"),
    ],
)
def test_limits(limit, value, cause, tmp_path, read, monkeypatch):
    writers.write_json(tmp_path / "trace_core0.json.gz", [*EVENTS, {"ph": "C", "name": "x" * 2_000_000}])
    assert read()["events"].num_rows == 31
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=cause):
        read()


def test_a_warm_up_launch_and_unselected_cores_are_no_failure(tmp_path, read):
    with pytest.raises(NothingToReadError, match="warm-up"):
        read(writers.write_record(tmp_path, []))
    for write in (writers.write_npusim, writers.write_merged, writers.write_record):
        with pytest.raises(NothingToReadError, match="none of the cores"):
            read(write(tmp_path / write.__name__, writers.cube_kernel(1)), cores=frozenset({5}))


VALUES = st.none() | st.integers() | st.floats() | st.text(max_size=6) | st.sampled_from([*"BEMXisf", [], {}, "0x10"])
KEYS = st.sampled_from([*stream.Event.__struct_fields__, *stream.Args.__struct_fields__])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, len(EVENTS) - 1), KEYS, VALUES), max_size=4))
def test_any_value_anywhere_is_accounted_for_or_refused(tmp_path_factory, changes):
    events = json.loads(BARE)
    for index, key, value in changes:
        event = events[index]
        args = event.get("args")
        (event if key in stream.Event.__struct_fields__ or not isinstance(args, dict) else args)[key] = value
    path = writers.write_json(tmp_path_factory.getbasetemp() / "fuzzed.json", events)
    try:
        tables = read_launch(find_inputs([path]).launches[0])
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert sum(tables["ingest_accounting"]["events"].to_pylist()) == len(EVENTS)
