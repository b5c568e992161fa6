"""Values that skip Typer's checks are those that Typer would give."""

import subprocess
import sys

import pytest
import typer

from pipeline.cli import plain_values
from pipeline.cli.main import COMMANDS, make_app

NAMES = [name for names in COMMANDS.values() for name in names]
TEXTS = ("a b/./c", "", "3", "csv", "CSV", "decode", "\udcff")


def parsed(name):
    """What the command gets, or its error, with each text for each option."""
    command = typer.main.get_command(make_app([name])).commands[name]
    required = [word for option in command.params if option.required for word in words(option, "tiling")]
    results = []
    for given in ([], *(words(option, text) for option in command.params for text in TEXTS)):
        try:
            results.append(command.make_context(name, required + given).params)
        except Exception as error:
            results.append(repr(error))
    return results


def words(option, text):
    flags = [flag for flag in option.opts if flag.startswith("--")]
    return flags if getattr(option, "is_flag", False) else [*flags[:1], text]


@pytest.mark.parametrize("name", NAMES)
def test_typer_gives_the_same_values_and_errors(name, monkeypatch):
    ours = parsed(name)
    monkeypatch.setattr(plain_values, "_pass_plain_values", lambda context: None)
    assert ours == parsed(name)
    assert isinstance(ours[0], dict)


def test_plain_values_need_no_pydantic():
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "devices", "910B2", "--format", "json"]
    assert "pydantic" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
