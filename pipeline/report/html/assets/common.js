// The page's data, and helpers for the DOM and for numbers. Users' text only ever becomes a text node.
"use strict";

const payload = JSON.parse(document.getElementById("data").textContent);
const tables = Object.fromEntries(Object.entries(payload.tables).map(([name, table]) => [name, unpack(table)]));

function unpack({ length, columns }) {
  const entries = Object.entries(columns);
  return Array.from({ length }, (_, index) => {
    const row = {};
    for (const [name, { texts, values }] of entries) row[name] = texts ? (texts[values[index]] ?? null) : values[index];
    return row;
  });
}

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function choice(label, options, selected, onchange) {
  const select = element("select", { name: label, onchange });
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

// A row matches if it holds every word, and meets every condition such as k>=4096 or speedup>1.2.
function matcher(query, sample) {
  const comparisons = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b, "=": (a, b) => a === b };
  const words = query.toLowerCase().replace(/(\w)\s*([<>]=?|=)\s*(?=-?[\d.])/g, "$1$2").split(/\s+/).filter(Boolean);
  const tests = words.map((word) => {
    const [, key, sign, number] = word.match(/^(\w+)([<>]=?|=)(-?[\d.]+)$/) ?? [];
    if (sample && Object.hasOwn(sample, key)) return (row) => row[key] !== null && comparisons[sign](row[key], Number(number));
    return (row) => searchText(row).includes(word);
  });
  return (row) => tests.every((test) => test(row));
}

const searchTexts = new WeakMap();
function searchText(row) {
  if (!searchTexts.has(row)) {
    const prose = ["advice", "plan", "note"];
    const texts = Object.keys(row).filter((key) => typeof row[key] === "string" && !prose.includes(key));
    searchTexts.set(row, texts.map((key) => row[key]).join("\n").toLowerCase());
  }
  return searchTexts.get(row);
}
