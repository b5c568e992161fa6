// Draws the regions of dispatch rules: two sizes across and up, cut at one value of each of the other two.

function showRules() {
  const regions = tables.regions, sizes = ["batch", "m", "n", "k"];
  const kinds = distinct(regions, "kind");
  const covers = (region, size, value) => region[`${size}_from`] <= value && value <= region[`${size}_to`];
  const edges = (size) => new Set(regions.flatMap((region) => [region[`${size}_from`], region[`${size}_to`]])).size;
  const varied = [...sizes].sort((a, b) => edges(b) - edges(a));
  const kind = choice("kind", kinds, null, recut);
  const axes = ["x", "y"].map((label, index) => choice(label, sizes, varied[index], recut));
  const cutHost = element("span", { style: "display: contents" });
  byId("rule-controls").append(kind[0], ...axes.map(([label]) => label), cutHost);
  let cuts = [];

  const ofKind = () => regions.filter((region) => region.kind === kinds[kind[1].selectedIndex]);
  const drawn = () => axes.map(([, select]) => sizes[select.selectedIndex]);

  // Each cut starts where it meets the most regions.
  function recut() {
    let left = ofKind();
    cuts = sizes.filter((size) => !drawn().includes(size)).map((size) => {
      const values = [...new Set(ofKind().flatMap((region) => [region[`${size}_from`], region[`${size}_to`]]))].sort((a, b) => a - b);
      const met = (value) => left.filter((region) => covers(region, size, value));
      const start = values.reduce((best, value) => (met(value).length > met(best).length ? value : best));
      left = met(start);
      return { size, values, control: choice(`at ${size}`, values.map(String), String(start), draw) };
    });
    cutHost.replaceChildren(...cuts.map(({ control }) => control[0]));
    draw();
  }

  function draw() {
    const shown = ofKind().filter((region) => cuts.every(({ size, values, control }) => covers(region, size, values[control[1].selectedIndex])));
    chart("regions", () => regionMap(shown, ...drawn()));
  }

  recut();
  const span = (row, size) => [...new Set([row[`${size}_from`], row[`${size}_to`]])].join("..");
  const rows = regions.map((row) => ({ ...row, ...Object.fromEntries(sizes.map((size) => [size, span(row, size)])) }));
  const percent = (value) => `${value.toFixed(1)}%`;
  dataTable(byId("rule-table"), rows, [
    number("rule", "Rule", String), text("kind", "Kind", wrapped), ...sizes.map((size) => text(size, size[0].toUpperCase())),
    number("share_pct", "Rule's share", percent), number("speedup", "Speed-up", times), number("speedup_low", "From", times),
    number("speedup_high", "To", times), number("worst_loss_pct", "Worst loss", percent), text("plan", "Plan", prose),
  ], { pageSize: 10, spare: ["kind", "share_pct", "plan", "worst_loss_pct", "speedup_low speedup_high"] });
}

function regionMap(regions, across, up) {
  if (!regions.length || across === up) return;
  const ends = (region, size) => [Math.max(region[`${size}_from`], 1.25) - 0.5, Math.max(region[`${size}_to`], 1) + 0.5];
  const colour = (region) => (region.tile_m === null ? "#8993a4" : PALETTE[region.rule % PALETTE.length]);
  const boxes = regions.map((region) => {
    const [[left, right], [bottom, top]] = [ends(region, across), ends(region, up)];
    const gain = region.speedup === null ? "" : `<br>${times(region.speedup)} on shapes held out`;
    return {
      type: "scatter", mode: "lines", x: [left, right, right, left, left], y: [bottom, bottom, top, top, bottom], fill: "toself",
      fillcolor: `${colour(region)}66`, line: { color: colour(region), width: 1.5 }, hoveron: "fills", hoverinfo: "text",
      text: `Rule ${region.rule}: ${plain(region.plan)}${gain}`,
    };
  });
  const middles = (size) => regions.map((region) => Math.sqrt(ends(region, size).reduce((a, b) => a * b)));
  const labels = { type: "scatter", mode: "text", x: middles(across), y: middles(up), text: regions.map((region) => region.rule), textfont: { color: theme("text"), size: 13 }, hoverinfo: "skip" };
  const axis = (title) => ({ type: "log", title, dtick: Math.log10(2), tickformat: "d" });
  return { traces: [...boxes, labels], layout: { xaxis: axis(across), yaxis: axis(up) }, height: 380 };
}

if (byId("regions")) showRules();
