"""The report as a browser shows it."""

import csv
import io
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from pipeline.deploy.dispatch.rules import Region, Rule, Rules, region_table
from pipeline.deploy.dispatch.shapes import Kind
from pipeline.readers.cases.read import read_cases
from pipeline.report.html import page_data
from pipeline.report.html.page import write_report
from tests.report.nights import HOSTILE_NAMES, run, write_measurements, write_night

CHARTS = ("speedup", "branches", "roofline", "bubbles", "timeline", "trend", "residuals")
WINDOW = {"width": 1280, "height": 720}
CALIBRATION = {
    "calibration_fits": [
        {"device": "Ascend950PR_9589", "source": "silicon", "parameter": "t_cmd_ns", "status": "fitted"}
    ],
    "calibration_residuals": [
        {
            "device": "Ascend950PR_9589",
            "source": "silicon",
            "case_id": f"takes {us:.0f}",
            "measured_us": us,
            "before_us": 1.5 * us,
            "fitted_us": us + 1,
            "error_pct": error,
        }
        for us, error in ((10.0, 2.0), (20.0, -4.0))
    ],
}
# Three queued loads make two busy stretches; a wait and another core's work are not drawn.
TIMELINE = {
    "events": [
        {
            "run_id": "run0",
            "core": core,
            "subcore": "AIC",
            "pipe": pipe,
            "kind": kind,
            "start_tick": start,
            "end_tick": end,
        }
        for core, pipe, kind, start, end in (
            (0, "MTE2", "work", 0, 3000),
            (0, "MTE2", "work", 1000, 4000),
            (0, "MTE2", "work", 5000, 6000),
            (0, "CUBE", "wait", 0, 4000),
            (0, "CUBE", "work", 4000, 10000),
            (1, "CUBE", "work", 0, 500),
        )
    ],
    "bubbles": [
        {"run_id": "run0", "core": 0, "subcore": "AIC", "subtype": "D_MTE2_WAIT", "start_tick": 0, "end_tick": 4000}
    ],
}
STALLED = run("stalled", 10.0, {"D_MTE2_WAIT": 4.0}, stock_us=40.0, events_stored=True, family="moe", k=4096)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH to open the report")
    with sync_playwright() as playwright:
        # Playwright itself turns off the browser's sandbox, which cannot start as root, and its background requests.
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


def opened(browser, lake, regions=None):
    """Yields the page with every chart drawn, and then checks that it raised nothing and asked for nothing."""
    path = lake / "report.html"
    write_report(lake, "latest", None, path, regions)
    page = browser.new_page(offline=True, permissions=["clipboard-read"], viewport=WINDOW)
    page.set_default_timeout(60_000)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(path.as_uri())
    expect(page.locator(".chart:empty")).to_have_count(0, timeout=60_000)
    yield page
    page.close()
    assert ({url.partition("#")[0] for url in requests}, errors) == ({path.as_uri()}, [])


@pytest.fixture
def open_report(browser, tmp_path):
    visit = opened(browser, tmp_path)
    yield lambda: next(visit)
    next(visit, None)


@pytest.fixture(scope="module")
def shared_page(browser, tmp_path_factory):
    lake = tmp_path_factory.mktemp("lake")
    others = [run(f"case{number}", float(number), stock_us=float(number), m=number) for number in range(1, 32)]
    others[0] |= {"dtype_a": "int8", "dtype_c": "fp32"}
    others[1] |= {"dtype_a": "fp32"}
    write_measurements(lake, "timings", [], **CALIBRATION)
    write_night(lake, "monday", [run("stalled", 5.0, {}), *others])
    write_night(lake, "tuesday", [STALLED, *others], {"t_cmd_ns": 50.0}, more=TIMELINE)
    yield from opened(browser, lake)


@pytest.fixture
def night(shared_page):
    """One page for most tests. All that a test chooses is in the URL, so clearing that undoes it."""
    shared_page.evaluate("location.hash = ''")
    expect(shared_page.locator("#filters output")).to_have_text("32 of 32 cases")
    shared_page.evaluate("new Promise(setTimeout)")  # The charts are drawn by then.
    return shared_page


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def saved(page, table, folder):
    with page.expect_download() as download:
        page.locator(f"#{table}").get_by_role("button", name="Save as CSV").click()
    download.value.save_as(folder / "saved.csv")
    return folder / "saved.csv"


def traces(page, chart, *keys):
    pick = "(plot, keys) => plot.data.map((trace) => keys.map((key) => trace[key]))"
    return page.locator(f"#{chart} .plot").evaluate(pick, keys)


def first_cells(page, table):
    return page.locator(f"#{table} tr.row td:first-child")


def test_the_summary_and_the_regression_lead_the_page(night):
    assert night.locator(".tile strong").all_inner_texts() == ["32", f"{4 ** (1 / 32):.2f}\u00d7", "1", "1", "0"]
    assert night.locator(".badge").all_inner_texts() == ["Simulated by npupipe, not measured", "Complete"]
    cells = night.locator("#changes tr.row td").all_inner_texts()
    assert cells == [
        "slower",
        "stalled",
        "5.00",
        "10.00",
        "+100.00%",
        "D_MTE2_WAIT (MTE2)",
        "+4.00",
        "t_cmd_ns 20 -> 50",
    ]


def test_the_charts_hold_the_planted_figures(night):
    for chart in CHARTS:
        expect(night.locator(f"#{chart} svg").first).to_be_visible()
    assert traces(night, "speedup", "x") == [[[1] * 31], [[4]]]
    assert traces(night, "bubbles", "meta", "x") == [["work", [60]], ["D_MTE2_WAIT", [40]]]
    assert traces(night, "timeline", "base", "x") == [[[4, 0, 5], [6, 4, 1]], [[0], [4]]]
    assert traces(night, "trend", "y")[-1][0] == pytest.approx([100 * (0.5 ** (1 / 32) - 1), 0], abs=1e-5)
    assert traces(night, "residuals", "y") == [[[50, 50]], [[-4, 2]]]
    (roof_x, roof_y), (intensities, tflops) = traces(night, "roofline", "x", "y")
    assert (roof_x[1], roof_y[1]) == (400, 400)  # 400 TFLOPS over 1000 GB/s.
    assert (intensities[0], tflops[0]) == pytest.approx((2 * 16 * 32, 2 * 16 * 32 * 4096 / 10e6))


def test_the_branch_map_follows_its_axes(night):
    assert traces(night, "branches", "text") == [[[[1, 1, 2, 4, 8, 15], ["", "", "", "", 1, ""]]]]
    night.locator("#axes select[name=x]").select_option(label="n")
    expect(night.locator("#branches")).to_contain_text("n, up to")
    assert traces(night, "branches", "text") == [[[[31], [1]]]]


def test_the_table_sorts_pages_filters_and_opens(night):
    names, table = first_cells(night, "cases"), night.locator("#cases")
    table.get_by_role("button", name="Time µs").click()
    assert names.all_inner_texts()[:2] == ["case31", "case30"]
    table.get_by_role("button", name="Time µs").click()
    assert names.all_inner_texts()[7:9] == ["case8", "case9"]
    table.get_by_role("button", name="Next").click()
    expect(table.locator("output")).to_have_text("16\u201330 of 32")
    search = night.get_by_label("Filter the cases")
    search.fill("CASE2 m >= 28")
    expect(names).to_have_text(["case28", "case29"])
    search.fill("no such case")
    expect(night.locator("#roofline")).to_have_text("Nothing to show for these cases")
    search.fill("")
    night.locator("#filters select[name=family]").select_option(label="moe")
    expect(names).to_have_text(["stalled"])
    names.click()
    expect(table.locator("tr.details")).to_contain_text("run0")


@pytest.mark.parametrize(
    ("query", "names", "note"),
    [
        ("dtype=int8", ["case1"], ""),
        ("Type == INT8,fp32", ["case1", "case2"], ""),
        ("fp32", ["case2"], ""),
        ("dtype_c=fp32", ["case1"], ""),
        ("k==4096", ["stalled"], ""),
        ("k >= 4K and base_m=16", ["stalled"], ""),
        ("speed-up>1.2", ["stalled"], ""),
        ("family!=attention", ["stalled"], ""),
        ("dtype=in8", [], "no row has this dtype. There are bf16, fp32, int8"),
        ("moe sped>2", ["stalled"], "no column is named sped"),
        ("moe k>big", ["stalled"], "k needs a number"),
    ],
)
def test_a_filter_matches_or_says_why_not(night, query, names, note):
    night.evaluate("(filter) => { location.hash = new URLSearchParams({ filter }); }", query)
    expect(first_cells(night, "cases")).to_have_text(names)
    hint = night.locator("#filters .hint").text_content()
    assert note in hint and bool(hint) == bool(note)


def test_the_keyboard_opens_copies_and_leaves_a_row(night):
    rows = night.locator("#cases tr.row")
    rows.first.focus()
    night.keyboard.press("Tab")
    expect(rows.nth(1)).to_be_focused()
    night.keyboard.press("ArrowUp")
    night.keyboard.press("Control+c")
    [plan] = csv.DictReader(io.StringIO(clipboard(night)))
    assert (plan["case_id"], plan["k"], plan["plan_base_n"]) == ("stalled", "4096", "32")
    night.keyboard.press("Enter")
    expect(rows.first).to_be_focused()
    fields = night.locator("#cases .fields div").all_text_contents()
    assert {"base_m16", "l1_stages2", "trans_afalse"} <= set(fields)
    night.keyboard.press("Tab")
    expect(night.get_by_role("button", name="Copy plan")).to_be_focused()
    night.keyboard.press("Shift+Tab")
    night.keyboard.press("Space")
    expect(night.locator("#cases tr.details")).to_have_count(0)
    first_cells(night, "cases").nth(1).evaluate("(cell) => getSelection().selectAllChildren(cell)")
    night.keyboard.press("Control+c")
    assert clipboard(night).strip() == "case1"
    night.evaluate("getSelection().empty()")


def test_a_copied_plan_and_the_saved_rows_are_plan_files(night, tmp_path):
    night.evaluate("location.hash = 'filter=m>=12+family=attention&cases.sort=-m&cases.open=case30'")
    night.get_by_role("button", name="Copy plan").click()
    (tmp_path / "plan.csv").write_text(clipboard(night), encoding="utf-8")
    [plan] = read_cases(tmp_path / "plan.csv").to_pylist()
    assert [plan[key] for key in ("case_id", "m", "plan_branch", "plan_base_k")] == ["case30", 30, "IterBatch", 64]
    rows = read_cases(saved(night, "cases", tmp_path))
    assert rows["m"].to_pylist() == list(range(31, 11, -1))  # More than a page.
    assert set(rows["plan_base_n"].to_pylist()) == {32} and "measured_us" not in rows.column_names


def test_a_link_and_back_bring_the_controls_and_the_rows_together(night):
    search, family = night.get_by_label("Filter the cases"), night.locator("#filters select[name=family]")
    names, opened_row = first_cells(night, "cases"), night.locator("#cases tr.details")
    search.fill("m=16")
    expect(names).to_have_text(["stalled", "case16"])
    family.select_option(label="moe")
    names.click()
    night.get_by_role("button", name="Copy link").click()
    assert clipboard(night) == night.url and night.url.endswith("#filter=m%3D16&family=moe&cases.open=stalled")
    night.goto("about:blank")
    night.go_back()  # The page is loaded anew.
    expect(opened_row).to_contain_text("run0")
    assert (search.input_value(), family.locator(":checked").inner_text()) == ("m=16", "moe")
    night.go_back()
    expect(opened_row).to_have_count(0)
    night.go_back()
    expect(names).to_have_text(["stalled", "case16"])
    assert family.locator(":checked").inner_text() == "(all)"
    night.go_back()
    expect(search).to_have_value("")
    expect(names).to_have_count(15)
    night.evaluate("location.hash = 'cases.open=case31'")  # On the third page.
    expect(opened_row).to_contain_text("run31")


def test_a_narrow_window_moves_columns_to_the_opened_row(night):
    # Charts follow a new width after a delay, so this looks again for up to ten seconds.
    overflow = """async () => {
        const fits = (box) => box.scrollWidth <= box.clientWidth;
        for (let turn = 0; turn < 200; turn++) {
            if ([...document.querySelectorAll('html, .scroll')].every(fits)) return true;
            await new Promise((done) => setTimeout(done, 50));
        }
        return false;
    }"""
    busy = night.locator("#cases th", has_text="Busy")
    assert night.evaluate(overflow) and busy.is_visible()
    night.set_viewport_size(WINDOW | {"width": 640})
    expect(busy).to_be_hidden()
    first_cells(night, "cases").first.click()
    expect(night.locator("#cases tr.details")).to_contain_text("Busy60%")
    assert night.evaluate(overflow)
    night.set_viewport_size(WINDOW)


def test_bubble_codes_are_explained(night):
    expect(night.locator("#bubbles + .codes")).to_contain_text("D_MTE2_WAITThe main pipe waits for a load")


def test_a_newly_failed_plan_is_a_regression_and_no_folds_claim_no_validation(tmp_path, open_report):
    unfolded = [row | {"error_pct": None} for row in CALIBRATION["calibration_residuals"]]
    write_measurements(tmp_path, "timings", [], **CALIBRATION | {"calibration_residuals": unfolded})
    names = [f"{'model.layers.' * 4}{layer}{'.self_attn' * 4}" for layer in (1, 2)]
    knobs = [f"knob_{number}" for number in range(9)]
    write_night(tmp_path, "monday", [run(name, 2.0) for name in names], dict.fromkeys(knobs, 1.0))
    broken = run(names[0], status="failed", error="L1 overflows. " * 50 + "Halve k_l1.")
    write_night(tmp_path, "tuesday", [broken, run(names[1], 1.0)], dict.fromkeys(knobs, 2.0))
    page = open_report()
    tile = page.locator(".tile.bad", has_text="Regressions")
    assert tile.locator("strong, small").all_inner_texts() == ["1", "since monday: 1 newly failed, 1 faster"]
    cells = first_cells(page, "changes")
    assert page.locator("#changes td.name").all_inner_texts() == names
    assert page.locator("#changes td.name").first.evaluate("(cell) => cell.scrollWidth <= cell.clientWidth")
    cells.first.click()
    cells.last.click()
    failure, gain = page.locator("#changes tr.details").all_inner_texts()
    assert "Halve k_l1." in failure and all(f"{knob} 1 -> 2" in gain for knob in knobs)

    card = page.locator("section:has(#residuals)").inner_text()
    assert "cross-validated" not in card and "not held out: 7.5% mean error" in card  # 1 µs in 10, and in 20.
    assert first_cells(page, "worst_residuals").all_inner_texts() == ["takes 10", "takes 20"]


def test_an_incomplete_night_says_so_and_its_names_stay_text(tmp_path, open_report):
    title = "</title><script>hacked=1</script>"

    def runs(us):
        return [run(name, us, {name: 0.5}, stock_us=3.0, family=name, advice=name) for name in HOSTILE_NAMES]

    write_night(tmp_path, HOSTILE_NAMES[2], runs(1.0))
    failed = run("broken", status="failed", error=HOSTILE_NAMES[1], plan_branch=None)
    write_night(tmp_path, title, [*runs(2.0), failed], complete=False, case_count=20, origin=title)
    page = open_report()
    expect(page.get_by_role("alert")).to_contain_text("with 10 of 20 cases")
    assert page.title().startswith(f"INCOMPLETE: {title}") and page.locator("h1").inner_text() == title
    assert sorted(first_cells(page, "cases").all_inner_texts()) == sorted(HOSTILE_NAMES)
    expect(page.locator("#problems")).to_contain_text(HOSTILE_NAMES[1])
    assert {"<b>bold</b> &amp;", "a'b"} <= set(page.locator("#speedup .ytick").all_text_contents())
    path = saved(page, "cases", tmp_path)
    assert "\n'=1+1," in path.read_text(encoding="utf-8") and path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert sorted(read_cases(path)["case_id"].to_pylist()) == sorted(HOSTILE_NAMES)
    assert page.evaluate("[window.hacked, document.images.length, document.scripts.length]") == [None, 0, 3]


def test_an_ingest_and_its_calibration_have_a_page(tmp_path, open_report):
    traced = STALLED | {"source": "vendor_sim", "case_key": None}
    write_night(tmp_path, "real", [traced], kind="ingest", more=TIMELINE)
    write_measurements(tmp_path, "real", [{"case_id": "timed", "measured_us": 10.0}], **CALIBRATION)
    page = open_report()
    assert first_cells(page, "ingested_runs").all_inner_texts() == ["stalled"]
    assert [chart for chart in CHARTS if page.locator(f"#{chart} svg").count()] == ["bubbles", "timeline", "residuals"]
    assert [first_cells(page, name).all_inner_texts() for name in ("measured", "fits")] == [["timed"], ["t_cmd_ns"]]
    expect(page.locator("#residuals")).to_contain_text("silicon, held out: 3.0% mean error")
    assert "Measured on silicon" in page.locator(".badge.source").all_inner_texts()


def test_a_long_timeline_is_cut_not_blurred(tmp_path, monkeypatch):
    monkeypatch.setattr(page_data, "TIMELINE_STRETCHES", 3)
    write_night(tmp_path, "night", [STALLED], more=TIMELINE)
    rows = page_data.read_page_data(tmp_path, "night").tables["timelines"].to_pylist()
    drawn = [(row["pipe"], row["start"], row["length"], row["is_cut"]) for row in rows]
    assert drawn == [("CUBE", 4, 1, True), ("MTE2", 0, 4, True), ("bubbles", 0, 4, True)]


def test_the_baseline_is_the_last_complete_night_of_the_same_file(tmp_path):
    nights = [("monday", "nightly", True), ("trial", "demo", True), ("tuesday", "nightly", False)]
    for name, origin, complete in [*nights, ("wednesday", "nightly", True)]:
        write_night(tmp_path, name, [run("a", 1.0)], origin=origin, complete=complete)
    assert page_data.read_page_data(tmp_path, "latest").comparison.old == "monday"
    assert page_data.read_page_data(tmp_path, "latest", "trial").comparison.old == "trial"


def test_unrelated_ingests_are_not_compared_unasked(tmp_path):
    for name, us in (("add", 1.0), ("gemm", 9.0)):
        write_night(tmp_path, name, [run(None, us, case_key=None, origin=f"/{name}")], kind="ingest", origin=f"/{name}")
    assert page_data.read_page_data(tmp_path, "gemm").comparison is None
    assert page_data.read_page_data(tmp_path, "gemm", "add").comparison.counts == {"slower": 1}


def test_the_command_warns_of_an_empty_night_and_refuses_a_wrong_file(npupipe):
    write_night(Path("lake"), "night", [], complete=False, case_count=3)
    outcome = npupipe("report", "-o", "pages/night.html")
    assert outcome.code == 0 and "with 0 of 3 cases" in outcome.err
    assert "This sweep is incomplete" in Path("pages/night.html").read_text(encoding="utf-8")
    assert npupipe("report", "-o", "cases.csv").code == 2


def test_regions_of_rules_are_drawn(browser, tmp_path):
    kind = Kind("bf16", "bf16", "bf16", *[False] * 6)
    rules = [Rule([Region(kind, (8, 64), m, (128, 128), k)], None) for m, k in (((2, 4), (64, 99)), ((5, 9), (70, 80)))]
    write_night(tmp_path, "monday", [STALLED])
    for page in opened(browser, tmp_path, region_table(Rules(1, "<b>chip</b>", "default", {}, rules))):
        corners = [(min(x), max(x), min(y), max(y)) for x, y in traces(page, "regions", "x", "y")[:2]]
        assert corners == [(1.5, 4.5, 63.5, 99.5), (4.5, 9.5, 69.5, 80.5)]
        expect(page.locator("section:has(#regions)")).to_contain_text("<b>chip</b>")
