"""The manual's examples run, its links lead somewhere, and it names every command."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from pipeline.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [line[2:] for block in blocks for line in block.splitlines() if line.startswith("$ ")]


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with pytest.raises(SystemExit) as stop:
        main(["sweep", "demo", "--lake", str(folder / "lake"), "--out", str(folder / "results" / "demo")])
    assert not stop.value.code
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, demo_folder, npupipe, tmp_path):
    """In order, after `npupipe sweep demo`. A comment such as `# exits 3` gives another code than 0."""
    shutil.copytree(demo_folder, tmp_path, dirs_exist_ok=True)
    for line in examples(page):
        program, *arguments = shlex.split(line, comments=True)
        stated = re.search(r"# exits (?:with )?(\d)", line)
        outcome = npupipe(*arguments)
        assert (program, outcome.code) == ("npupipe", int(stated[1]) if stated else 0), f"{line}\n{outcome.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_command_and_page_is_listed():
    commands = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert [name for names in COMMANDS.values() for name in names if f"`npupipe {name}`" not in commands] == []
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
