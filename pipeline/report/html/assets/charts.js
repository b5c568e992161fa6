// The charts, drawn by Plotly. Each function returns {traces, layout, keys?, height?}, or nothing if it has no data.

const PALETTE = ["#3d74db", "#ee8f34", "#2ba37c", "#d9534f", "#8c6ad1", "#35a9c9", "#c9a227", "#d872a9"];
const BRANCHES = ["ASW_Basic", "IterBatch", "MergeBatch", "StreamK", "ToMatmul", "ASW_Basic_ReducedCores", "Special"];
const PIPES = ["SCALAR", "MTE2", "MTE1", "CUBE", "VECTOR", "FIXP", "MTE3"];
const MAX_BARS = 16;

const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const colourOf = (names, name) => PALETTE[names.indexOf(name)] ?? "#8993a4";
// Plotly reads tags and entities in labels.
const plain = (text) => String(text ?? "(none)").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const labelLines = (text) => String(text ?? "(none)").match(/.{1,28}/gsu) ?? [""]; // A name that is cut may look like another.
const named = (labels) => ({ tickvals: labels.map((_, index) => index), ticktext: labels.map((text) => labelLines(text).map(plain).join("<br>")) });
const rowsAxis = (labels) => ({ ...named(labels), range: [labels.length - 0.5, -0.5], showgrid: false });
const branchKey = (name) => [name, colourOf(BRANCHES, name)];
const keysOf = (traces) => traces.map((trace) => [trace.meta, trace.marker.color]);
const caseName = (row) => plain([row.case_id, row.variant].filter(Boolean).join(" "));

// Charts are drawn one to a task, so the page answers in between and a newer filter overtakes an older one.
const waiting = new Map(), builders = new Map();
matchMedia("(prefers-color-scheme: dark)").onchange = () => builders.forEach((build, id) => chart(id, build));

function chart(id, build) {
  const host = byId(id);
  if (!host) return;
  if (!waiting.has(host)) setTimeout(render, 0, host);
  waiting.set(host, build);
  builders.set(id, build);
}

function render(host) {
  const build = waiting.get(host);
  waiting.delete(host);
  const built = build();
  host.querySelectorAll(".plot").forEach((old) => Plotly.purge(old));
  if (!built) return host.replaceChildren(element("p", { className: "empty" }, "Nothing to show for these cases"));
  const plot = element("div", { className: "plot", style: `min-height: ${built.height ?? 300}px` });
  const keys = (built.keys ?? []).map(([name, colour]) => element("span", { title: meaningOf(name) }, element("i", { style: `background: ${colour}` }), name));
  host.replaceChildren(element("p", { className: "legend" }, ...keys), plot);
  const axis = (own) => ({
    gridcolor: theme("line"), zeroline: false, automargin: true, ticks: "", ticklabelstandoff: 5,
    ...own, title: { text: own.title, standoff: 6, font: { size: 12 } },
  });
  const layout = {
    font: { family: getComputedStyle(host).fontFamily, size: 11.5, color: theme("muted") },
    paper_bgcolor: theme("card"),
    plot_bgcolor: theme("card"),
    margin: { l: 8, r: 8, t: 8, b: 8 },
    showlegend: false, // Plotly's own gives every entry the width of the longest.
    hoverlabel: { bgcolor: theme("card"), bordercolor: theme("muted"), font: { color: theme("text") }, align: "left" },
    hovermode: "closest",
    ...built.layout,
    xaxis: axis(built.layout.xaxis),
    yaxis: axis(built.layout.yaxis),
  };
  Plotly.newPlot(plot, built.traces, layout, { displayModeBar: false, responsive: true, showTips: false });
}

// Families; or branches where the cases are of one family, or of too many to read.
function caseGroups(rows) {
  const families = groupBy(rows, (row) => row.family);
  const groups = families.size > 1 && families.size <= 2 * MAX_BARS ? families : groupBy(rows, (row) => row.branch);
  return [...groups].sort(([a], [b]) => collator.compare(a, b));
}

function tall(groups) {
  const lines = Math.max(...groups.map(([name]) => labelLines(name).length));
  return Math.max(Math.min(300, 40 + 45 * groups.length), 40 + 17 * lines * groups.length);
}

function speedupChart(rows) {
  const groups = caseGroups(rows.filter((row) => row.is_simulated && row.speedup > 0));
  if (!groups.length) return;
  const [low, high] = extent(groups.flatMap(([, members]) => members.map((row) => row.speedup)));
  const traces = groups.map(([name, members], index) => ({
    type: "box", orientation: "h", name: plain(name), y0: index, x: members.map((row) => row.speedup), width: 0.55,
    boxpoints: false, line: { color: PALETTE[0], width: 1.5 }, hoverinfo: "x", xhoverformat: ".3f",
  }));
  const ticks = high > 8 ? [0.25, 0.5, 1, 2, 3, 5, 10, 20, 50, 100, 300, 1000] : [0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4, 6, 8];
  const xaxis = { type: "log", ticksuffix: "×", tickvals: high / low > 1.5 ? ticks : undefined };
  const parity = { type: "line", x0: 1, x1: 1, yref: "paper", y0: 0, y1: 1, line: { color: theme("muted"), width: 1, dash: "dot" } };
  return { traces, layout: { xaxis, yaxis: rowsAxis(groups.map(([name]) => name)), shapes: [parity] }, height: tall(groups) };
}

function branchMap(rows, across, up) {
  if (!rows.length) return;
  const bin = (size) => (size ? 2 ** Math.ceil(Math.log2(size)) : 0);
  const [xs, ys] = [across, up].map((key) => [...new Set(rows.map((row) => bin(row[key])))].sort((a, b) => a - b));
  const grid = () => ys.map(() => xs.map(() => null));
  const [z, text, hovertext] = [grid(), grid(), grid()];
  const branches = [...new Set([...BRANCHES, ...distinct(rows, "branch")])], winners = new Set();
  for (const members of groupBy(rows, (row) => `${bin(row[across])} ${bin(row[up])}`).values()) {
    const wins = [...groupBy(members, (row) => row.branch)].sort((a, b) => b[1].length - a[1].length);
    const x = xs.indexOf(bin(members[0][across])), y = ys.indexOf(bin(members[0][up]));
    winners.add(wins[0][0]);
    z[y][x] = branches.indexOf(wins[0][0]);
    text[y][x] = members.length;
    hovertext[y][x] = [`${across} ≤ ${xs[x]}, ${up} ≤ ${ys[y]}`, ...wins.map(([name, won]) => `${plain(name)}: ${won.length}`)].join("<br>");
  }
  const colorscale = branches.flatMap((name, index) => [index, index + 1].map((edge) => [edge / branches.length, colourOf(BRANCHES, name)]));
  const cells = {
    type: "heatmap", z, text: text.map((line) => line.map((cell) => cell ?? "")), hovertext, colorscale, zmin: -0.5, zmax: branches.length - 0.5,
    showscale: false, xgap: 2, ygap: 2, texttemplate: "%{text}", textfont: { color: "#fff", size: 10 }, hoverinfo: "text", hoverongaps: false,
  };
  const keys = branches.filter((name) => winners.has(name)).map(branchKey);
  const axis = (sizes, key) => ({
    ...named(sizes.map((size) => (size >= 1024 ? `${size / 1024}K` : `${size}`))), title: `${key}, up to`, showgrid: false, fixedrange: true,
    range: [-0.5, sizes.length - 0.5],
  });
  return { traces: [cells], keys, layout: { xaxis: axis(xs, across), yaxis: axis(ys, up) } };
}

function roofline(allRows) {
  const rows = allRows.filter((row) => row.tflops > 0 && row.intensity > 0);
  if (!rows.length) return;
  const [low, high] = extent(rows.map((row) => row.intensity));
  // Of the points that would cover each other, one is drawn.
  const spots = groupBy(rows, (row) => `${row.branch} ${[row.intensity, row.tflops].map((value) => Math.round(30 * Math.log10(value)))}`);
  const points = [...groupBy([...spots.values()].map(([row]) => row), (row) => row.branch)].map(([branch, members]) => ({
    mode: "markers", x: members.map((row) => row.intensity), y: members.map((row) => row.tflops),
    text: members.map((row) => `${caseName(row)}<br>${figure(row.time_us)} µs (${row.basis})`),
    hovertemplate: "%{text}<br>%{y:.3~r} TFLOPS at %{x:.3~r} flops a byte<extra></extra>",
    marker: { color: colourOf(BRANCHES, branch), size: spots.size > 1000 ? 3.5 : 6, opacity: 0.7 },
  }));
  const limits = [...groupBy(rows.filter((row) => row.peak_tflops), (row) => `${row.peak_tflops} ${row.gm_gbps}`).values()];
  const end = 1.3 * Math.max(high, ...limits.map(([row]) => (1000 * row.peak_tflops) / row.gm_gbps));
  const roofs = limits.map((members) => {
    const { peak_tflops: peak, gm_gbps: gbps } = members[0], ridge = (1000 * peak) / gbps, start = Math.min(low, ridge) / 1.5;
    const types = distinct(members, "dtype"), label = types.slice(0, 2).join(", ") + (types.length > 2 ? ", …" : "");
    return {
      mode: "lines+text", x: [start, ridge, end], y: [(start * gbps) / 1000, peak, peak],
      text: ["", "", limits.length <= 6 ? ` ${plain(label)}` : ""], textposition: "middle right", textfont: { size: 10 }, cliponaxis: false,
      line: { color: theme("muted"), width: 1 }, hoverinfo: "text", hovertext: `${plain(types.join(", "))}: ${figure(peak)} TFLOPS, ${figure(gbps)} GB/s`,
    };
  });
  const axis = (title) => ({ type: "log", title, dtick: 1, tickformat: "~g" });
  const xaxis = { ...axis("flops a GM byte"), range: [Math.log10(low / 1.5), Math.log10(end)] };
  const layout = { xaxis, yaxis: axis("TFLOPS"), margin: { l: 8, r: 84, t: 8, b: 8 } };
  return { traces: [...roofs, ...points], keys: distinct(rows, "branch").map(branchKey), layout, height: 350 };
}

// Colours go by the size of each class in the whole sweep, so that they stay put under a filter.
const bubbleClasses = [...groupBy(tables.bubble_shares, (row) => row.subtype)]
  .map(([name, members]) => [name, sum(members.map((row) => row.share))])
  .sort((a, b) => b[1] - a[1]).map(([name]) => name).slice(0, PALETTE.length - 1);

// `groups` are [label, runs], and each run has its `bubbles`.
function bubbleChart(groups) {
  if (!groups.length) return;
  const classOf = (bubble) => (bubbleClasses.includes(bubble.subtype) ? bubble.subtype : "other");
  const shares = groups.map(([, runs]) => {
    const classes = groupBy(runs.flatMap((run) => run.bubbles), classOf);
    const mean = (values) => sum(values) / runs.length;
    return new Map([["work", mean(runs.map((run) => run.busy_pct))], ...[...classes].map(([name, all]) => [name, mean(all.map((b) => 100 * b.share))])]);
  });
  const traces = ["work", ...bubbleClasses, "other"].filter((name) => shares.some((share) => share.has(name))).map((name) => ({
    type: "bar", orientation: "h", meta: name, y: groups.map((_, index) => index), x: shares.map((share) => share.get(name) ?? 0),
    marker: { color: name === "work" ? theme("work") : colourOf(bubbleClasses, name) }, hovertemplate: `${plain(name)}: %{x:.1f}%<br>${meaningOf(name)}<extra></extra>`,
  }));
  const xaxis = { range: [0, 100], ticksuffix: "%" };
  const layout = { barmode: "stack", bargap: 0.3, xaxis, yaxis: rowsAxis(groups.map(([name]) => name)) };
  return { traces, keys: keysOf(traces), layout, height: tall(groups) };
}

function timeline(stretches, unit) {
  const place = (row) => (row.pipe === "bubbles" ? 99 : PIPES.includes(row.pipe) ? PIPES.indexOf(row.pipe) : PIPES.length);
  const laneOf = (row) => `${row.subcore} ${row.pipe}`;
  const lanes = [...new Set([...stretches].sort((a, b) => collator.compare(a.subcore, b.subcore) || place(a) - place(b)).map(laneOf))];
  const traces = [...groupBy(stretches, (row) => row.subtype)].map(([subtype, members]) => ({
    type: "bar", orientation: "h", meta: subtype ?? "busy", width: 0.7,
    y: members.map((row) => lanes.indexOf(laneOf(row))), base: members.map((row) => row.start), x: members.map((row) => row.length),
    hovertext: members.map((row) => `${plain(subtype ?? laneOf(row))}${row.root_pipe ? `, root ${plain(row.root_pipe)}` : ""}<br>${figure(row.length)} ${unit} from ${figure(row.start)}<br>${meaningOf(subtype)}`),
    hoverinfo: "text", marker: { color: subtype ? colourOf(bubbleClasses, subtype) : theme("muted"), line: { width: 0 } },
  }));
  const yaxis = { ...rowsAxis(lanes), fixedrange: true };
  const layout = { barmode: "overlay", xaxis: { ticksuffix: ` ${unit}` }, yaxis };
  return { traces, keys: keysOf(traces), layout, height: 40 + 30 * lanes.length };
}

function trendChart(nights) {
  const x = nights.map((_, index) => index), values = (key) => nights.map((night) => night[key]);
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const mean = {
    x, y: values("mean_pct"), mode: "lines+markers", line: { color: PALETTE[0] }, hoverinfo: "text",
    marker: { size: 8, color: nights.map((n) => (n.complete ? PALETTE[0] : theme("bad"))), symbol: nights.map((n) => (n.complete ? "circle" : "x")) },
    hovertext: nights.map((n) => `${plain(n.sweep)}${n.complete ? "" : " (INCOMPLETE)"}<br>${n.started} UTC<br>${signed(n.mean_pct)}% over ${count(n.cases)} cases`),
  };
  const traces = [{ ...edge, y: values("low_pct") }, { ...edge, y: values("high_pct"), fill: "tonexty", fillcolor: `${PALETTE[0]}22` }, mean];
  const labels = nights.map((night) => night.sweep + (night.complete ? "" : " (incomplete)"));
  const yaxis = { title: "time against this sweep", ticksuffix: "%", zeroline: true, zerolinecolor: theme("muted") };
  return { traces, layout: { xaxis: { ...named(labels), showgrid: false }, yaxis } };
}

function residualChart(rows) {
  const groups = [...groupBy(rows, (row) => `${row.device} ${row.source === "embedded" ? "simulated by npupipe" : row.source}, ${row.basis}`)];
  const points = (members, key, name, color, symbol = "circle") => {
    const known = members.filter((row) => row[key] !== null);
    const error = known.length ? `: ${(sum(known.map((row) => Math.abs(row[key]))) / known.length).toFixed(1)}% mean error` : "";
    return {
      mode: "markers", meta: name + error, x: known.map((row) => row.measured_us), y: known.map((row) => row[key]), text: known.map(caseName),
      marker: { color, symbol, size: rows.length > 2000 ? 3 : 6, opacity: 0.9 }, hovertemplate: "%{text}<br>%{y:+.1f}% at %{x:.4~r} µs<extra></extra>",
    };
  };
  const traces = [
    points(rows, "before_pct", "before the fit", theme("muted"), "circle-open"),
    ...groups.map(([name, members], index) => points(members, "after_pct", name, PALETTE[index % PALETTE.length])),
  ];
  const yaxis = { title: "model over timed", ticksuffix: "%", zeroline: true, zerolinecolor: theme("muted") };
  return { traces, keys: keysOf(traces), layout: { xaxis: { type: "log", title: "time, µs", dtick: "D2", tickformat: "~g" }, yaxis } };
}
