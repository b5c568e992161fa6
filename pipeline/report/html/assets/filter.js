// The language of the filter boxes: words, and conditions such as k>=4096, speed-up>1.2 or dtype=int8,fp8.

const SIGNS = { "==": "=", "<>": "!=", "≠": "!=", "≥": ">=", "=>": ">=", "≤": "<=", "=<": "<=" };
const ORDERS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };
const TERM = /([\p{L}\d_.-]+)\s*(==|!=|<>|=>|=<|[<>]=?|[=≠≥≤])\s*("[^"]*"|'[^']*'|\S*)|"([^"]*)"|\S+/gu;
const bare = (name) => name.toLowerCase().replace(/[^a-z\d]/g, "");
const unquoted = (text) => text.replace(/^(["'])(.*)\1$/, "$2");

// Returns a function from a query to {matches, notes}. A note tells of a term that was left out or can match nothing.
function filterOf(rows, columns) {
  const names = [(c) => c.key, (c) => c.title, (c) => c.key.replace(/^plan_|_(us|pct)$/, "")];
  const columnNamed = (name) => names.map((nameOf) => columns.find((column) => bare(nameOf(column)) === bare(name))).find(Boolean);
  const searched = columns.filter((column) => !column.format && (column.searched || !column.detail));
  const texts = new Map();
  const textOf = (row) => texts.get(row) ?? texts.set(row, searched.map(({ key }) => row[key] ?? "").join("\n").toLowerCase()).get(row);

  function wordTest(word) {
    if (payload.dtypes.includes(word) && columnNamed("dtype")) return (row) => row.dtype === word;
    return (row) => textOf(row).includes(word) || (word.length >= 8 && (row.run_id ?? row.new_run_id)?.startsWith(word));
  }

  function numberTest({ key }, sign, values) {
    const numbers = values.map((value) => value.match(/^([+-]?(?:\d+\.?|\d*\.(\d+))(?:e-?\d+)?)(k?)(?:[x×%]|[uµ]s)?$/));
    if (!numbers.every(Boolean) || (ORDERS[sign] && values.length > 1)) return { note: `${key} needs a number` };
    const wanted = numbers.map(([, digits, decimals = "", kilo]) => [digits * (kilo ? 1024 : 1), Math.min(Math.max(decimals.length, 2), 20)]);
    const equal = (value) => wanted.some(([number, decimals]) => Number(value.toFixed(decimals)) === number); // As it is shown.
    return { test: (row) => row[key] !== null && (ORDERS[sign] ? ORDERS[sign](row[key], wanted[0][0]) : equal(row[key]) === (sign === "=")) };
  }

  function textTest({ key }, sign, values) {
    if (ORDERS[sign]) return { note: `${key} is text, so it takes = or !=` };
    const equal = (row) => values.includes(String(row[key] ?? "").toLowerCase());
    const known = rows.some(equal) ? null : distinct(rows, key);
    const note = known && `no row has this ${key}. There are ${known.slice(0, 8).join(", ")}${known.length > 8 ? ", …" : ""}`;
    return { test: (row) => equal(row) === (sign === "="), note };
  }

  function termTest([term, name, sign, value, phrase]) {
    if (!name) return { test: wordTest(phrase ?? term.replace(/,$/, "")) };
    const column = columnNamed(name);
    const values = unquoted(value).split(",").filter(Boolean);
    if (column && !values.length) return { note: `a value must follow ${sign}` };
    if (column) return (column.format ? numberTest : textTest)(column, SIGNS[sign] ?? sign, values);
    const isPart = (row) => textOf(row).split(/[\s,]/).includes(`${name}${SIGNS[sign] ?? sign}${values}`); // Such as a variant's t_cmd_ns=50.
    if (rows.some(isPart)) return { test: isPart };
    if (rows.some((row) => textOf(row).includes(`${name}=`))) return { test: isPart, note: "no row has this text" };
    return { note: `no column is named ${name}. Try ${columns.filter((c) => !c.detail).map((c) => c.key).join(", ")}` };
  }

  return (query) => {
    const terms = [...(query ?? "").toLowerCase().matchAll(TERM)].filter(([term]) => !["and", "&&", "&", ","].includes(term));
    const parts = terms.map((term) => ({ term: term[0], ...termTest(term) }));
    const tests = parts.map((part) => part.test).filter(Boolean);
    const notes = parts.filter((part) => part.note).map(({ term, test, note }) => `“${term}”${test ? "" : " is left out"}: ${note}.`);
    return { matches: (row) => tests.every((test) => test(row)), notes: notes.join(" ") };
  };
}
