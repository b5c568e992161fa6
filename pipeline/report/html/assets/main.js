// Fills each part of the page that the template made room for.

const text = (key, title, more = {}) => ({ key, title, ...more });
const number = (key, title, format = figure, more = {}) => ({ key, title, format, ...more });
const detail = { detail: true }, prose = { prose: true };
const CASE = [text("case_id", "Case"), text("variant", "Variant")];
const SHAPE = [...["batch", "m", "n", "k"].map((key) => number(key, key[0].toUpperCase(), String)), text("dtype", "Type")];
const BUSY = number("busy_pct", "Busy", (value) => `${value.toFixed(0)}%`);
const precise = (value) => String(Number(value.toPrecision(4)));

const times = (value) => `${value.toFixed(2)}×`;

const COLUMNS = {
  changes: [
    text("change", "Change", { tone: (row) => ({ slower: "bad", "newly failed": "bad", missing: "bad", faster: "good", fixed: "good" })[row.change] }),
    ...CASE, number("old_us", "Old µs"), number("new_us", "New µs"), number("change_pct", "Time", (value) => `${signed(value)}%`),
    text("bubble", "Bubble (root pipe)"), number("bubble_us", "Bubble µs", signed), text("cause", "Cause", prose), text("error", "Error", detail),
    text("plan", "Plan followed", detail), text("basis", "Times are", detail), text("old_pick", "Old pick", detail), text("new_pick", "New pick", detail),
    text("new_run_id", "Run", detail),
  ],
  problems: [text("status", "Status", { tone: (row) => row.status === "failed" && "bad" }), ...CASE, number("runs", "Runs", count), text("error", "Reason", prose)],
  cases: [
    ...CASE, ...SHAPE, text("branch", "Branch"), text("tile", "Tile"), number("cores", "Cores", String),
    number("time_us", "Time µs", figure, { tone: (row) => row.basis === "model" && "modelled" }),
    number("stock_us", "Stock µs", figure, { tone: (row) => !row.is_simulated && "modelled" }),
    number("speedup", "Speed-up", times, { tone: (row) => (row.is_simulated ? row.speedup_low > 1 && "good" : "modelled") }),
    number("speedup_low", "From", times), number("speedup_high", "To", times), text("baseline", "Baseline"),
    text("bottleneck", "Bottleneck"), BUSY, text("family", "Family", detail), text("options", "Options", detail), text("plan", "Plan", detail),
    text("note", "Note", detail), number("deployable_us", "Best deployable, model µs", figure, detail), text("rests_on", "Range rests on", detail),
    text("stock", "Stock strategy", detail), number("model_us", "Model µs", figure, detail),
    number("tflops", "TFLOPS", figure, detail), text("top_bubble", "Largest bubble", detail), text("advice", "Advice", detail), text("run_id", "Run", detail),
  ],
  ingested_runs: [
    CASE[0], text("source", "Source"), text("device", "Device"), number("time_us", "Time µs"), number("total_ticks", "Ticks", count), number("event_count", "Events", count),
    number("active_cores", "Cores", String), BUSY, text("bound", "Bound"), text("top_bubble", "Largest bubble"), text("finding", "Finding"),
    text("evidence", "Evidence", detail), text("advice", "Advice", detail), text("origin", "From", detail), text("run_id", "Run", detail),
  ],
  measured: [
    CASE[0], ...SHAPE, text("device", "Device"), text("source", "Source"), text("method", "Method"), number("measured_us", "Time µs"),
    number("spread_us", "Spread µs"), number("samples", "Samples", count),
  ],
  fits: [
    text("parameter", "Parameter"), text("device", "Device"), text("source", "Source"), number("assumed", "Assumed", precise),
    number("value", "Value", precise, { tone: (row) => row.status !== "fitted" && "modelled" }), number("low", "95% from", precise), number("high", "to", precise),
    number("samples", "Samples", count), text("status", "Status"), text("verdict", "Assumption", { tone: (row) => ({ refuted: "bad", confirmed: "good" })[row.verdict] }),
    text("method", "Method", detail), text("reason", "Reason", detail),
  ],
};

function showCases() {
  const cases = tables.cases;
  const showRows = dataTable(byId("cases"), cases, COLUMNS.cases, { searchable: false });
  let rows = cases, timer;

  const search = element("input", { type: "search", placeholder: "Filter: words, or k>=4096 speedup>1.2", ariaLabel: "Filter the cases" });
  search.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(update, 150);
  };
  const facets = ["family", "dtype", "branch", "bottleneck", "variant"]
    .map((key) => ({ key, values: distinct(cases, key) }))
    .filter(({ values }) => values.length > 1)
    .map((facet) => ({ ...facet, control: choice(facet.key, ["all", ...facet.values], null, update) }));
  const tally = element("output");
  byId("filters").append(search, ...facets.map(({ control }) => control[0]), tally);

  const sizes = ["batch", "m", "n", "k"];
  const varied = ["m", "k", "batch", "n"].sort((a, b) => (distinct(cases, b).length > 1) - (distinct(cases, a).length > 1));
  const axes = ["x", "y"].map((label, index) => choice(label, sizes, varied[index], showMap));
  byId("axes").append(...axes.map(([label]) => label));

  function showMap() {
    chart("branches", () => branchMap(rows, ...axes.map(([, select]) => sizes[select.selectedIndex])));
  }

  function update() {
    const chosen = facets.filter(({ control }) => control[1].selectedIndex > 0);
    const matches = matcher(search.value, cases[0]);
    rows = cases.filter((row) => chosen.every(({ key, values, control }) => row[key] === values[control[1].selectedIndex - 1]) && matches(row));
    tally.value = `${count(rows.length)} of ${count(cases.length)} cases`;
    showRows(rows);
    showMap();
    chart("speedup", () => speedupChart(rows));
    chart("roofline", () => roofline(rows));
    chart("bubbles", () => bubbleChart(caseGroups(rows.filter((row) => row.busy_pct !== null))));
  }
  update();
}

function showTimelines() {
  const stretches = groupBy(tables.timelines, (row) => row.run_id);
  const runs = tables.worst_runs.filter((run) => stretches.has(run.run_id));
  const tabs = runs.map((run) => element("button", { onclick: () => show(run) }, [run.regression && "Regressed:", run.case_id, run.variant].filter(Boolean).join(" ")));
  byId("timeline-tabs").append(...tabs);

  function show(run) {
    const rows = stretches.get(run.run_id);
    tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", runs[index] === run));
    const sentences = [
      `Core ${run.critical_core} of run ${run.run_id}: ${run.clock_mhz ? `${figure(run.total_us)} µs` : `${count(run.total_ticks)} ticks`}.`,
      run.gain_us ? `Its first finding costs up to ${figure(run.gain_us)} µs.` : "",
      rows[0].is_cut ? "Only its start is drawn; npupipe trace exports all of it." : "",
    ];
    const finding = run.finding ? [element("strong", {}, `${run.finding}: `), [run.evidence, run.advice].filter(Boolean).join(" — ")] : [];
    byId("timeline-note").replaceChildren(element("span", { className: "note" }, sentences.join(" ")), element("br"), ...finding);
    chart("timeline", () => timeline(rows, run.clock_mhz ? "µs" : "ticks"));
  }
  show(runs[0]);
}

const listed = tables.cases.length ? tables.cases : tables.ingested_runs;
listed.forEach((run) => (run.bubbles = []));
tables.bubble_shares.forEach((bubble) => listed[bubble.row].bubbles.push(bubble));
tables.changes?.forEach((row) => {
  row.change = row.change === "same" ? "other pick" : payload.changeLabels[row.change];
  row.cause = row.error && row.change !== "fixed" ? row.error : row.cause;
});

for (const [name, pageSize] of Object.entries({ changes: 5, problems: 5, ingested_runs: 15, measured: 15, fits: 15 })) {
  if (byId(name)) dataTable(byId(name), tables[name], COLUMNS[name], { pageSize });
}
if (byId("cases")) showCases();
else chart("bubbles", () => bubbleChart(listed.filter((run) => run.busy_pct !== null).slice(0, MAX_BARS).map((run) => [run.case_id, [run]])));
if (byId("timeline")) showTimelines();
chart("trend", () => trendChart(tables.trend));
chart("residuals", () => residualChart(tables.residuals));
