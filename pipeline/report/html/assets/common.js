// The page's data, and helpers for the DOM and for numbers. Users' text only ever becomes a text node.
"use strict";

const payload = JSON.parse(document.getElementById("data").textContent);

// A column with one value throughout holds it once.
const cellOf = ({ texts, values }, index) => {
  const value = values[values.length > 1 ? index : 0];
  return texts ? (texts[value] ?? null) : value;
};

function unpack({ length, columns }, prototype = {}) {
  const entries = Object.entries(columns);
  return Array.from({ length }, (_, index) => {
    const row = Object.create(prototype);
    row.place = index;
    for (const [name, column] of entries) row[name] = cellOf(column, index);
    return row;
  });
}

// A case reads the many fields of its plan from their columns, when they are asked for.
const planned = {};
for (const [name, column] of Object.entries(payload.plans.columns)) {
  if (!(name in payload.tables.cases.columns)) Object.defineProperty(planned, name, { get() { return cellOf(column, this.place); } });
}
const tables = Object.fromEntries(Object.entries(payload.tables).map(([name, table]) => [name, unpack(table, name === "cases" ? planned : {})]));

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function choice(label, options, selected, onchange) {
  const select = element("select", { name: label, onchange, autocomplete: "off" }); // After Back, the browser must not restore it.
  select.append(...options.map((text, index) => new Option(text, index, false, text === selected)));
  return [element("label", {}, label, select), select];
}

function groupBy(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    groups.has(key) ? groups.get(key).push(row) : groups.set(key, [row]);
  }
  return groups;
}

const collator = new Intl.Collator("en", { numeric: true });
const distinct = (rows, key) => [...new Set(rows.map((row) => row[key]))].filter((v) => v !== null).sort(collator.compare);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const extent = (values) => values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
const count = (value) => value.toLocaleString("en");
const figure = (value) => (Math.abs(value) >= 1000 ? value.toFixed(0) : value.toFixed(Math.abs(value) >= 0.01 || !value ? 2 : 4));
const signed = (value) => (value > 0 ? "+" : "") + figure(value);

// A long name wraps after its separators, and is never cut.
const breakable = (name) => name.split(name.includes(" ") ? /(?<= )/ : /(?<=[_./])/).flatMap((part) => [part, element("wbr")]);
// Of a bubble's code, which a root pipe may follow.
const meaningOf = (text) => payload.bubbleMeanings[text?.split(" ")[0]] ?? "";
