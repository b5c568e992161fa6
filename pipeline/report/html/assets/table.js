// A sortable table that holds one page of rows at a time, so its size does not matter.
// A column is {key, title, format?, tone?, prose?, detail?}. One with `format` is numeric; one with `detail` shows only
// in an opened row. A column that is empty throughout is left out.

function dataTable(host, allRows, allColumns, { pageSize = 15, searchable = true } = {}) {
  const present = allColumns.filter(({ key }) => allRows.some((row) => row[key] !== null && row[key] !== ""));
  const columns = present.filter((column) => !column.detail);
  const text = (row, { key, format }) => (row[key] === null ? "" : format ? format(row[key]) : row[key]);
  let given = allRows, rows = allRows, page = 0, sorting = null;

  const headings = columns.map((column) => {
    const button = element("button", { onclick: () => sortBy(column) }, column.title);
    return element("th", { className: column.format ? "number" : "", title: column.key }, button);
  });
  const body = element("tbody");
  const position = element("output");
  const back = element("button", { onclick: () => draw(page - 1) }, "Previous");
  const forward = element("button", { onclick: () => draw(page + 1) }, "Next");
  const search = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter", oninput: arrange });
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
  host.append(element("div", { className: "scroll" }, table));
  if (allRows.length > pageSize) {
    host.append(element("div", { className: "pager" }, ...(searchable ? [search] : []), position, back, forward));
  }

  function sortBy(column) {
    const direction = sorting?.column === column ? -sorting.direction : column.format ? -1 : 1;
    sorting = { column, direction };
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[columns.indexOf(column)].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    arrange();
  }

  function arrange() {
    rows = given.filter(matcher(search.value, allRows[0]));
    if (sorting) {
      const { column: { key, format }, direction } = sorting;
      const order = format ? (a, b) => a - b : collator.compare;
      rows.sort(({ [key]: a }, { [key]: b }) => (a === null) - (b === null) || (a === null ? 0 : direction * order(a, b)));
    }
    draw(0);
  }

  function draw(wanted) {
    page = wanted;
    const first = page * pageSize, shown = rows.slice(first, first + pageSize);
    body.replaceChildren(...shown.map(line));
    position.value = rows.length ? `${count(first + 1)}–${count(first + shown.length)} of ${count(rows.length)}` : "No rows";
    back.disabled = page === 0;
    forward.disabled = first + pageSize >= rows.length;
  }

  function line(row) {
    const cells = columns.map((column) => {
      const className = [column.format && "number", column.prose && "prose", column.tone?.(row)].filter(Boolean).join(" ");
      return element("td", { className }, text(row, column));
    });
    const node = element("tr", { className: "row", tabIndex: 0, onclick: () => toggle(node, row) }, ...cells);
    node.onkeydown = (event) => event.key === "Enter" && toggle(node, row);
    return node;
  }

  function toggle(node, row) {
    if (node.nextSibling?.className === "details") return node.nextSibling.remove();
    const listed = present.filter((column) => (column.detail || column.prose || column.key === "case_id") && text(row, column));
    const items = listed.flatMap((column) => [element("dt", {}, column.title), element("dd", {}, text(row, column))]);
    node.after(element("tr", { className: "details" }, element("td", { colSpan: columns.length }, element("dl", {}, ...items))));
  }

  draw(0);
  return (newRows) => {
    given = newRows;
    arrange();
  };
}
