// Takes rows out of the page, as the CSV that npupipe itself writes and reads.

// The apostrophe is that of readers/sheets/formula_guard.py: a name such as =1+1 must not run in a spreadsheet.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const guarded = /^'*\s*[=+\-@]/.test(value) && !/^[+-]\d+(\.\d+)?([eE][+-]?\d+)?$/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

// `fields` are the columns' names, each with the key of the row that it shows.
function csv(rows, fields) {
  const keys = Object.values(fields);
  return [Object.keys(fields), ...rows.map((row) => keys.map((key) => csvCell(row[key])))].map((cells) => `${cells.join(",")}\n`).join("");
}

function save(text, name) {
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // Excel needs it to read UTF-8.
  const href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  element("a", { href, download: `${payload.sweep}-${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// navigator.clipboard is missing on a page that is served over plain HTTP.
function copyButton(label, textOf) {
  const button = element("button", { ariaLive: "polite" }, label);
  button.onclick = () => {
    const source = element("textarea", { value: textOf(), style: "position: fixed; top: 0; opacity: 0" });
    document.body.append(source);
    source.select();
    button.textContent = document.execCommand("copy") ? "Copied" : "The browser refused to copy";
    source.remove();
    button.focus({ preventScroll: true });
    setTimeout(() => (button.textContent = label), 2000);
  };
  return button;
}
