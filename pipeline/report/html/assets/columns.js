// What each table shows. table.js says what a column is.

const text = (key, title, more = {}) => ({ key, title, ...more });
const number = (key, title, format = figure, more = {}) => ({ key, title, format, ...more });
const detail = { detail: true }, prose = { prose: true };
const wrapped = { name: true }, coded = { explain: meaningOf }, searched = { detail: true, searched: true };
const CASE = [text("case_id", "Case", wrapped), text("variant", "Variant", wrapped)];
const SHAPE = [...["batch", "m", "n", "k"].map((key) => number(key, key[0].toUpperCase(), String)), text("dtype", "Type")];
const BUSY = number("busy_pct", "Busy", (value) => `${value.toFixed(0)}%`);
const precise = (value) => String(Number(value.toPrecision(4)));

const times = (value) => `${value.toFixed(2)}×`;
const percentChange = (value) => `${signed(value)}%`;
const PLAN_FIELDS = payload.planFields.map(([key, meaning, isNumber]) => (
  { key, title: key.replace(/^plan_/, ""), meaning, format: isNumber && String, detail: true, field: true }
));

const COLUMNS = {
  changes: [
    text("change", "Change", { tone: (row) => ({ slower: "bad", "newly failed": "bad", missing: "bad", faster: "good", fixed: "good" })[row.change] }),
    ...CASE, number("old_us", "Old µs"), number("new_us", "New µs"), number("change_pct", "Time", percentChange),
    text("bubble", "Bubble (root pipe)", coded), number("bubble_us", "Bubble µs", signed), text("cause", "Cause", prose),
    text("input_changes", "Changed inputs", searched), text("plan_changes", "Changed in the plan", searched), text("error", "Error", detail),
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
    text("bottleneck", "Bottleneck"), BUSY, text("family", "Family", searched), text("options", "Options", searched),
    text("note", "Note", detail), number("deployable_us", "Best deployable, model µs", figure, detail), text("rests_on", "Range rests on", detail),
    text("stock", "Stock strategy", detail), number("model_us", "Model µs", figure, detail),
    number("tflops", "TFLOPS", figure, detail), text("top_bubble", "Largest bubble", { ...searched, ...coded }), text("advice", "Advice", detail), text("run_id", "Run", detail),
    ...PLAN_FIELDS,
  ],
  ingested_runs: [
    CASE[0], text("source", "Source"), text("device", "Device"), number("time_us", "Time µs"), number("total_ticks", "Ticks", count), number("event_count", "Events", count),
    number("active_cores", "Cores", String), BUSY, text("bound", "Bound"), text("top_bubble", "Largest bubble", coded), text("finding", "Finding", prose),
    text("evidence", "Evidence", detail), text("advice", "Advice", detail), text("origin", "From", detail), text("run_id", "Run", detail),
  ],
  measured: [
    CASE[0], ...SHAPE, text("device", "Device"), text("source", "Source"), text("method", "Method", wrapped), number("measured_us", "Time µs"),
    number("spread_us", "Spread µs"), number("samples", "Samples", count),
  ],
  worst_residuals: [
    CASE[0], ...SHAPE, text("branch", "Branch"), text("device", "Device"), text("source", "Source"), text("method", "Method", wrapped), number("measured_us", "Timed µs"),
    number("before_pct", "Before", percentChange), number("after_pct", "After the fit", percentChange), text("basis", "Error is"), text("bottleneck", "Bottleneck", detail),
  ],
  fits: [
    text("parameter", "Parameter", wrapped), text("device", "Device"), text("source", "Source"), number("assumed", "Assumed", precise),
    number("value", "Value", precise, { tone: (row) => row.status !== "fitted" && "modelled" }), number("low", "95% from", precise), number("high", "to", precise),
    number("samples", "Samples", count), text("status", "Status"), text("verdict", "Assumption", { tone: (row) => ({ refuted: "bad", confirmed: "good" })[row.verdict] }),
    text("method", "Method", detail), text("reason", "Reason", detail),
  ],
};

const SHAPE_KEYS = "batch m n k";
const ownNames = (keys) => Object.fromEntries(keys.map((key) => [key, key]));
const PLAN_FILE = ownNames(Object.keys(payload.plans.columns));

const TABLE_OPTIONS = {
  changes: { pageSize: 5, spare: ["bubble_us", "bubble", "old_us", "new_us", "variant"] },
  problems: { pageSize: 5, spare: ["runs", "variant"] },
  cases: {
    searchable: false,
    spare: ["cores", "busy_pct", "bottleneck", "stock_us", "tile", SHAPE_KEYS, "branch", "dtype", "speedup_low speedup_high", "baseline", "time_us"],
    copied: PLAN_FILE,
    // A plan file's time_us would be read as a measurement.
    saved: { ...PLAN_FILE, ...ownNames(["family", "variant", "basis"]), pick_us: "time_us", ...ownNames(["stock_us", "speedup", "speedup_low", "speedup_high", "baseline", "bottleneck", "busy_pct", "top_bubble", "advice", "run_id"]) },
  },
  ingested_runs: { spare: ["event_count", "active_cores", "source", "device", "total_ticks", "bound", "top_bubble", "busy_pct"] },
  measured: { spare: ["samples", "source", "device", "method", "spread_us", SHAPE_KEYS] },
  worst_residuals: { pageSize: 5, spare: ["source", "device", "method", "before_pct", SHAPE_KEYS, "dtype", "branch", "basis"] },
  fits: { spare: ["samples", "source", "status", "device", "assumed", "verdict"] },
};
