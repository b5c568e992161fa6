// A sortable table that holds one page of rows at a time, so its size does not matter. Its filter, order, page and
// opened rows are settings of the URL, under the id of its host. A column that is empty throughout is left out.
//
// A column is {key, title, format?, tone?, prose?, detail?, field?}. One with `format` is numeric. One with `detail` shows
// only in an opened row, and there in the grid of plan fields if it has `field`.
// `spare` lists the columns that move to the opened row, in turn, until the rest fit. `saved` and `copied` are as in csv().

const tableResets = (id) => ({ [`${id}.page`]: null, [`${id}.open`]: null });

function dataTable(host, allRows, allColumns, { pageSize = 15, searchable = true, spare = [], saved, copied } = {}) {
  const present = allColumns.filter(({ key }) => allRows.some((row) => row[key] !== null && row[key] !== ""));
  const columns = present.filter((column) => !column.detail);
  const text = (row, { key, format }) => (row[key] === null ? "" : format ? format(row[key]) : String(row[key]));
  const [QUERY, SORT, PAGE, OPEN] = ["filter", "sort", "page", "open"].map((name) => `${host.id}.${name}`);
  const filter = filterOf(allRows, allColumns);
  saved ??= Object.fromEntries(present.map(({ key }) => [key, key]));
  let given = allRows, rows = allRows, page = 0, lines = new Map(), width;

  // A link names a row by its case, which holds in the next night's report too, unless two rows share that name.
  const names = new Map();
  for (const [name, members] of groupBy(allRows, (row) => [row.case_id ?? row.parameter ?? row.rule, row.variant].filter((part) => part != null).join(" "))) {
    members.forEach((row, index) => names.set(row, index ? `${name} #${index + 1}` : name));
  }

  const headings = columns.map((column) => {
    const button = element("button", { onclick: () => sortBy(column) }, column.title);
    return element("th", { className: column.format ? "number" : "", title: column.key }, button);
  });
  const body = element("tbody");
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
  const frame = element("div", { className: "scroll" }, table);
  const position = element("output"), notes = element("p", { className: "hint", role: "status" });
  const [back, forward] = [["Previous", 0], ["Next", 2]].map(([label, step]) => element("button", { onclick: () => choose({ [PAGE]: page + step }) }, label));
  const isLong = allRows.length > pageSize;
  const search = searchable && (isLong || settings.has(QUERY)) ? [boundSearch(QUERY, { placeholder: "Filter", ariaLabel: "Filter" }, tableResets(host.id))] : [];
  const saver = element("button", { onclick: () => save(csv(rows, saved), host.id), title: "Every row that passes the filter, in this order" }, "Save as CSV");
  host.append(frame, element("div", { className: "pager" }, ...search, saver, ...(isLong ? [position, back, forward] : [])), notes);

  function sorting() {
    const [, minus, key] = (settings.get(SORT) ?? "").match(/^(-?)(.*)/);
    return { column: columns.find((column) => column.key === key), direction: minus ? -1 : 1 };
  }

  function sortBy(wanted) {
    const { column, direction } = sorting();
    const descending = column === wanted ? direction > 0 : wanted.format;
    choose({ [SORT]: (descending ? "-" : "") + wanted.key, ...tableResets(host.id) });
  }

  function arrange() {
    const found = filter(searchable ? settings.get(QUERY) : ""), { column, direction } = sorting();
    rows = given.filter(found.matches);
    notes.textContent = found.notes;
    headings.forEach((heading, index) => (heading.ariaSort = columns[index] === column ? (direction > 0 ? "ascending" : "descending") : null));
    if (column) {
      const order = column.format ? (a, b) => a - b : collator.compare;
      rows.sort(({ [column.key]: a }, { [column.key]: b }) => (a === null) - (b === null) || (a === null ? 0 : direction * order(a, b)));
    }
    draw();
  }

  function draw() {
    const wanted = parseInt(settings.get(PAGE)) - 1, opened = settings.get(OPEN);
    const place = wanted >= 0 ? wanted * pageSize : rows.findIndex((row) => names.get(row) === opened);
    page = Math.floor(Math.max(Math.min(place, rows.length - 1), 0) / pageSize);
    const first = page * pageSize, shown = rows.slice(first, first + pageSize);
    if (shown.length !== lines.size || [...lines.keys()].some((row, index) => row !== shown[index])) { // Else the focus stays.
      lines = new Map(shown.map((row) => [row, line(row)]));
      body.replaceChildren(...lines.values());
    }
    position.value = rows.length ? `${count(first + 1)}–${count(first + shown.length)} of ${count(rows.length)}` : "No rows";
    back.disabled = page === 0;
    forward.disabled = first + pageSize >= rows.length;
    saver.disabled = !rows.length;
    layOut();
  }

  function layOut() {
    body.querySelectorAll(".details").forEach((node) => node.remove());
    const moved = new Set();
    const hide = () => [...table.rows].forEach(({ cells }) => columns.forEach(({ key }, index) => (cells[index].hidden = moved.has(key))));
    hide();
    for (const keys of spare) {
      if (table.offsetWidth <= frame.clientWidth) break;
      keys.split(" ").forEach((key) => moved.add(key));
      hide();
    }
    width = frame.clientWidth;
    for (const [row, node] of lines) {
      node.ariaExpanded = settings.has(OPEN, names.get(row));
      if (node.ariaExpanded === "true") node.after(details(row, moved));
    }
  }

  function line(row) {
    const cells = columns.map((column) => {
      const className = [column.format && "number", column.prose && "prose", column.name && "name", column.tone?.(row)].filter(Boolean).join(" ");
      const shown = text(row, column);
      const content = column.name ? breakable(shown) : column.prose ? [element("div", {}, shown)] : [shown];
      return element("td", { className, title: column.explain?.(shown) ?? "" }, ...content);
    });
    const node = element("tr", { className: "row", tabIndex: 0 }, ...cells);
    node.onclick = () => {
      if (getSelection().isCollapsed || !node.contains(getSelection().anchorNode)) toggle(row); // Else a drag selected text.
    };
    node.onkeydown = (event) => {
      const neighbour = (step) => () => [...lines.values()][[...lines.keys()].indexOf(row) + step]?.focus();
      const action = { Enter: () => toggle(row), " ": () => toggle(row), ArrowDown: neighbour(1), ArrowUp: neighbour(-1) }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
      event.preventDefault();
      action();
    };
    return node;
  }

  function toggle(row) {
    const opened = new Set(settings.getAll(OPEN));
    opened.delete(names.get(row)) || opened.add(names.get(row));
    choose({ [OPEN]: [...opened], [PAGE]: page || settings.has(PAGE) ? page + 1 : null });
  }

  function details(row, moved) {
    const listed = present.filter((column) => (column.detail || column.prose || column.explain || moved.has(column.key)) && text(row, column));
    const entry = (column) => {
      const shown = text(row, column), meaning = column.explain?.(shown);
      return [element("dt", { title: column.meaning ?? "" }, column.title), element("dd", {}, meaning ? `${shown}: ${meaning}` : shown)];
    };
    const facts = element("dl", {}, ...listed.filter((column) => !column.field).flatMap(entry));
    const fields = element("dl", { className: "fields" }, ...listed.filter((column) => column.field).map((column) => element("div", {}, ...entry(column))));
    const buttons = [copyButton(copied ? "Copy plan" : "Copy row", () => csv([row], copied ?? saved)), copyButton("Copy link", () => location.href)];
    const content = element("div", {}, facts, fields, element("p", { className: "actions" }, ...buttons));
    return element("tr", { className: "details" }, element("td", { colSpan: columns.filter(({ key }) => !moved.has(key)).length }, content));
  }

  // With no text selected, Ctrl+C copies the row that has the focus.
  document.addEventListener("copy", (event) => {
    const [row] = [...lines].find(([, node]) => node === document.activeElement) ?? [];
    if (!row || !getSelection().isCollapsed) return;
    event.clipboardData.setData("text/plain", csv([row], copied ?? saved));
    event.preventDefault();
  });
  new ResizeObserver(() => frame.clientWidth !== width && requestAnimationFrame(layOut)).observe(frame);
  follow([QUERY, SORT], arrange);
  follow([PAGE, OPEN], draw);
  return (newRows) => {
    given = newRows;
    arrange();
  };
}
