// What the views share. Text from the recording only ever becomes text nodes.

/** @param {string} id */
const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
/** @type {Overview} */
const report = embedded("report");
const fileIndexes = new Map(report.files.map((file, index) => [file.path, index]));

/**
 * An attribute that starts with "on" is a listener; one that is null or false is left out.
 * @template {Element} Filled
 * @param {Filled} node
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (value !== null && value !== undefined && value !== false) node.setAttribute(name, String(value));
  }
  const flat = /** @type {(Node | string)[]} */ (/** @type {unknown[]} */ (children).flat(Infinity));
  for (const child of flat) if (child) node.append(child);
  return node;
}

/**
 * `tag` may carry classes, as in "td.figure".
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
function html(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = fill(document.createElement(name), attributes, children);
  if (classes.length) node.classList.add(...classes);
  return node;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {number} number */
const grouped = (number) => number.toLocaleString("en-US");
/** @param {string} path */
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
/** @param {Counts} counts */
const covered = (counts) => counts.observed + counts.inferred;
/** @param {Counts} counts */
const coveredShare = (counts) => (counts.total ? covered(counts) / counts.total : 0);
/** @param {Counts} counts */
const fraction = (counts) => `${grouped(covered(counts))} / ${grouped(counts.total)}`;

// Only nothing is 0.0%, and only all is 100.0%.
/** @param {number} share */
function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(100 * (share < 1 ? Math.min(share, 0.999) : share)).toFixed(1)}%`;
}

/** @type {(path: string, line?: number) => string} */
function sourceLink(path, line) {
  const escaped = encodeURIComponent(path).replaceAll("%2F", "/");
  return `#source/${escaped}${line ? `:${line}` : ""}`;
}

/**
 * @param {string} title
 * @param {Child} extra
 * @param {...Child} content
 */
function card(title, extra, ...content) {
  return html("section.card", {}, html("div.card-head", {}, html("h2", {}, title), extra), content);
}

/** @type {(label: string, listeners: Record<string, Listener>) => HTMLInputElement} */
function searchBox(label, listeners) {
  const box = html("input", { type: "search", placeholder: `${label}  ( / )`, "aria-label": label, ...listeners });
  return /** @type {HTMLInputElement} */ (box);
}

/**
 * Buttons of which one is pressed. `pick` is called at once for the first.
 * @template {string} Label
 * @param {Label[]} labels
 * @param {(label: Label) => void} pick
 */
function choice(labels, pick) {
  /** @param {Label} chosen */
  const press = (chosen) => {
    for (const button of buttons) button.setAttribute("aria-pressed", String(button.textContent === chosen));
    pick(chosen);
  };
  const buttons = labels.map((label) => html("button", { onclick: () => press(label) }, label));
  if (labels.length) press(labels[0]);
  return html("div.choice", {}, buttons);
}

// Observed, inferred and estimated code, side by side.
/** @param {Counts} counts */
function coverageBar(counts) {
  const unseen = counts.estimate ? counts.estimate.value - covered(counts) : 0;
  const parts = { observed: counts.observed, inferred: counts.inferred, estimated: unseen };
  const title = Object.entries(parts).map(([kind, count]) => `${grouped(count)} ${kind}`).join(", ");
  /** @param {[string, number]} part */
  const part = ([kind, count]) => html(`span.${kind}`, { style: `width:${(100 * count) / (counts.total || 1)}%` });
  return html("span.bar", { title, role: "img", "aria-label": title }, Object.entries(parts).map(part));
}

/** @param {number} share */
function heatBar(share, of = 1) {
  const bar = html("span.bar", {}, html("span.heat", { style: `width:${(100 * share) / (of || 1)}%` }));
  return html("span.meter", {}, html("span", {}, percent(share)), bar);
}

/**
 * A table that sorts by any column with a `key`, and shows a page of rows at a time.
 * `rows(compare)` gives the rows in order.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {(compare: Compare<Row>) => Row[]} rows
 * @param {{ sorted?: number | null, page?: number }} options
 * @returns {Table}
 */
function table(columns, rows, { sorted = null, page = 300 } = {}) {
  let [column, descending, limit] = [columns[sorted], columns[sorted]?.figure, page];
  const body = html("tbody");
  const more = html("button.more", { onclick: () => ((limit += 5 * page), draw()) });
  const headings = columns.map((own) => {
    const sort = () => {
      [column, descending] = [own, own === column ? !descending : own.figure];
      draw();
    };
    const title = own.key ? html("button", { onclick: sort }, own.title) : own.title;
    return html("th", { scope: "col", class: own.figure && "figure", style: own.width && `width:${own.width}rem` }, title);
  });

  /** @type {Compare<Row>} */
  function compare(a, b) {
    const [x, y] = [column?.key(a), column?.key(b)];
    return (Number(x > y) - Number(x < y)) * (descending ? -1 : 1);
  }

  function draw() {
    const all = rows(compare);
    /** @param {Row} row */
    const cells = (row) => columns.map((own) => html("td", { class: own.figure && "figure" }, own.cell(row)));
    body.replaceChildren(...all.slice(0, limit).map((row) => html("tr", {}, cells(row))));
    if (!all.length) body.append(html("tr", {}, html("td.muted", { colspan: columns.length }, "Nothing to show.")));
    more.hidden = all.length <= limit;
    more.textContent = `Show more (${grouped(all.length - limit)} left)`;
    const order = descending ? "descending" : "ascending";
    headings.forEach((heading, at) => heading.setAttribute("aria-sort", columns[at] === column ? order : "none"));
  }

  draw();
  const node = html("div.table", {}, html("table", {}, html("thead", {}, html("tr", {}, headings)), body), more);
  return { node, draw };
}
