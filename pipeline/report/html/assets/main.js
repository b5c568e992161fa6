// Fills each part of the page that the template made room for.

function showCases() {
  const cases = tables.cases, resets = tableResets("cases"), ALL = "(all)";
  const showRows = dataTable(byId("cases"), cases, COLUMNS.cases, TABLE_OPTIONS.cases);
  const filter = filterOf(cases, COLUMNS.cases);
  let rows = cases;

  const search = boundSearch("filter", { placeholder: "Filter: words, k>=4096, dtype=int8", ariaLabel: "Filter the cases" }, resets);
  const facets = ["family", "dtype", "branch", "bottleneck", "variant"].filter((key) => settings.has(key) || distinct(cases, key).length > 1);
  const tally = element("output"), notes = element("p", { className: "hint", role: "status" });
  byId("filters").append(search, ...facets.map((key) => boundChoice(key, [ALL, ...distinct(cases, key)], ALL, resets)), tally, notes);

  const sizes = ["batch", "m", "n", "k"];
  const [x, y] = ["m", "k", "batch", "n"].sort((a, b) => (distinct(cases, b).length > 1) - (distinct(cases, a).length > 1));
  const axes = Object.entries({ x, y });
  byId("axes").append(...axes.map(([key, usual]) => boundChoice(key, [...sizes], usual)));

  function showMap() {
    const drawn = axes.map(([key, usual]) => settings.get(key) ?? usual);
    chart("branches", () => drawn.every((size) => sizes.includes(size)) && branchMap(rows, ...drawn));
  }

  follow(["filter", ...facets], () => {
    const chosen = facets.filter((key) => settings.has(key)).map((key) => [key, settings.get(key)]);
    const found = filter(settings.get("filter"));
    rows = cases.filter((row) => chosen.every(([key, value]) => row[key] === value) && found.matches(row));
    tally.value = `${count(rows.length)} of ${count(cases.length)} cases`;
    notes.textContent = found.notes;
    showRows(rows);
    showMap();
    chart("speedup", () => speedupChart(rows));
    chart("roofline", () => roofline(rows));
    chart("bubbles", () => bubbleChart(caseGroups(rows.filter((row) => row.busy_pct !== null))));
  });
  follow(["x", "y"], showMap);
}

function showTimelines() {
  const stretches = groupBy(tables.timelines, (row) => row.run_id);
  const runs = tables.worst_runs.filter((run) => stretches.has(run.run_id));
  const tabs = runs.map((run) => element("button", { onclick: () => choose({ timeline: run.run_id }) }, [run.regression && "Regressed:", run.case_id, run.variant].filter(Boolean).join(" ")));
  byId("timeline-tabs").append(...tabs);

  function show(run) {
    const rows = stretches.get(run.run_id);
    tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", runs[index] === run));
    const sentences = [
      `Core ${run.critical_core} of run ${run.run_id}: ${run.clock_mhz ? `${figure(run.total_us)} µs` : `${count(run.total_ticks)} ticks`}.`,
      run.gain_us ? `Its first finding costs up to ${figure(run.gain_us)} µs.` : "",
      run.skips_ahead ? "It skips ahead, so this is the timeline of a shorter sample." : "",
      rows[0].is_cut ? "Only its start is drawn; npupipe trace exports all of it." : "",
    ];
    const finding = run.finding ? [element("strong", {}, `${run.finding}: `), [run.evidence, run.advice].filter(Boolean).join(" — ")] : [];
    byId("timeline-note").replaceChildren(element("span", { className: "note" }, sentences.join(" ")), element("br"), ...finding);
    chart("timeline", () => timeline(rows, run.clock_mhz ? "µs" : "ticks"));
  }
  follow(["timeline"], () => show(runs.find((run) => run.run_id === settings.get("timeline")) ?? runs[0]));
}

const listed = tables.cases.length ? tables.cases : tables.ingested_runs;
listed.forEach((run) => (run.bubbles = []));
tables.bubble_shares.forEach((bubble) => listed[bubble.row].bubbles.push(bubble));
tables.changes?.forEach((row) => {
  row.change = row.change === "same" ? "other pick" : payload.changeLabels[row.change];
  row.cause = row.error && row.change !== "fixed" ? row.error : row.cause;
});

tables.worst_residuals = tables.residuals;

for (const [name, options] of Object.entries(TABLE_OPTIONS)) {
  if (byId(name) && name !== "cases") dataTable(byId(name), tables[name], COLUMNS[name], options);
}
if (byId("cases")) showCases();
else chart("bubbles", () => bubbleChart(listed.filter((run) => run.busy_pct !== null).slice(0, MAX_BARS).map((run) => [run.case_id, [run]])));
if (byId("timeline")) showTimelines();
chart("trend", () => trendChart(tables.trend));
chart("residuals", () => residualChart(tables.residuals));

// A link to an opened row leads there, once the charts above it have their size.
setTimeout(() => {
  const row = document.querySelector("tr[aria-expanded=true]");
  if (!row || performance.getEntriesByType("navigation")[0]?.type !== "navigate") return;
  row.closest("details")?.setAttribute("open", "");
  row.scrollIntoView();
  row.focus({ preventScroll: true });
});
