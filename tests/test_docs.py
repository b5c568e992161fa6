"""The manual's examples print what it shows, its links lead somewhere, and it names every command and column."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from pipeline.cli.main import COMMANDS, main
from pipeline.lake.tables.registry import TABLES

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
# Each figure that the README repeats: its words there, the page that it is from, and its words on that page.
HEADLINES = [
    ("is {}% on the 950PR", "accuracy.md", "| 950PR, device times | ... | ... | {} |"),
    ("{}% for stated tilings", "accuracy.md", "| 910B, stated tilings | ... | ... | {} |"),
    ("{}% for plain matmul", "accuracy.md", "| 910B, plain matmul | ... | ... | {} |"),
    ("reaches {}% of the fastest", "checks.md", "| First pick's speed... | {} |"),
    ("{} µs for a case", "performance.md", "| The whole search... | {} µs"),
]


def read(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    """Each command, with the lines of output that the page shows for it."""
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE))
    return [(lines[0], lines[1:]) for lines in map(str.splitlines, re.split(r"^\$ ", blocks, flags=re.MULTILINE)[1:])]


def pattern(shown):
    """`...` is any text within a line, `{}` is a figure, and the width of a gap does not count."""
    return r"\s+".join(map(re.escape, shown.split())).replace(r"\.\.\.", ".*?").replace(r"\{\}", r"(\d[\d.,]*)")


def not_printed(shown, printed):
    """The first line that is not in the output after the lines before it."""
    rest = iter(printed.splitlines())
    return next((line for line in shown if not any(re.fullmatch(pattern(line), got.strip()) for got in rest)), None)


def test_shown_output_may_be_shortened_but_not_changed():
    printed = "case   us    range\n-----\nqk   9.44  1.3-1.8\n"
    assert not_printed(["case us ...", "qk  9.44 ..."], printed) is None
    assert not_printed(["qk 9.4 ..."], printed) == "qk 9.4 ..."
    assert not_printed(["qk 9.44"], printed) == "qk 9.44"
    assert not_printed(["qk ...", "case ..."], printed) == "case ..."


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
    stale = []
    for line, shown in examples(page):
        program, *arguments = shlex.split(line, comments=True)
        stated = re.search(r"# exits (?:with )?(\d)", line)
        outcome = npupipe(*arguments)
        assert (program, outcome.code) == ("npupipe", int(stated[1]) if stated else 0), f"{line}\n{outcome.err}"
        if missing := not_printed(shown, outcome.out + outcome.err):
            stale.append(f"{page.name} shows\n{missing}\nbut the output is now\n$ {line}\n{outcome.out}{outcome.err}")
    if stale:
        pytest.fail("\n".join(stale), pytrace=False)


@pytest.mark.parametrize(("words", "page", "words_there"), HEADLINES, ids=[words for words, _, _ in HEADLINES])
def test_the_readme_repeats_a_figure_as_its_page_has_it(words, page, words_there):
    repeated = re.search(pattern(words), read(README))
    source = re.search(pattern(words_there), read(ROOT / "docs" / page))
    assert repeated, f"README.md no longer says {words!r}: update HEADLINES"
    assert source, f"{page} no longer says {words_there!r}: update HEADLINES"
    assert repeated[1] == source[1], f"README.md should say {words.format(source[1])!r}, since {page} has {source[0]!r}"


def test_the_readme_has_no_unchecked_figure():
    prose = re.sub(r"^```.*?^```", "", read(README), flags=re.DOTALL | re.MULTILINE)
    for words, _, _ in HEADLINES:
        prose = re.sub(pattern(words), "", prose)
    assert re.findall(r".*\d(?:%|\s(?:[nµm]?s|[kMG]B|times|cases)\b).*", prose) == [], "add these to HEADLINES"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_every_command_and_page_is_listed():
    commands = read(ROOT / "docs" / "commands.md")
    assert [name for names in COMMANDS.values() for name in names if f"`npupipe {name}`" not in commands] == []
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in read(README)] == []


def test_every_column_is_described_once_for_its_table():
    """In the table's own section, or in a shared one that it links to."""
    sections = dict(section.split("\n", 1) for section in read(ROOT / "docs" / "tables.md").split("\n## ")[1:])
    for name, table in TABLES.items():
        shared = re.findall(r"\(#(\w+)-columns\)", sections[name])
        text = sections[name] + "".join(sections[f"{group.capitalize()} columns"] for group in shared)
        described = re.findall(r"^\| (\w+) \| [A-Z]", text, re.MULTILINE)
        assert sorted(described) == sorted(table.arrow.names), name
