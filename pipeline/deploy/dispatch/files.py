"""Rules as JSON, as CSV or as a C++ header, by the file's extension."""

from pathlib import Path

import msgspec

from pipeline.atomic_file import replacing
from pipeline.deploy.dispatch.header import header_text
from pipeline.deploy.dispatch.rules import Rules, region_table
from pipeline.errors import InputError
from pipeline.report.output import write_table

HEADERS = (".h", ".hpp")


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".json", ".csv", *HEADERS) or path.is_dir():
        raise InputError(f"-o {path}: give the name of a file that ends in .json, .csv, .h or .hpp")


def write_rules(rules: Rules, path: Path) -> None:
    if path.suffix.lower() == ".csv":
        write_table(region_table(rules), path)
        return
    is_header = path.suffix.lower() in HEADERS
    data = header_text(rules).encode() if is_header else msgspec.json.format(msgspec.json.encode(rules)) + b"\n"
    with replacing(path) as temporary:
        temporary.write_bytes(data)
