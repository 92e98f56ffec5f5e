// What the views share. Text from the recording only ever becomes text nodes.

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const report = embedded("report");
const fileIndexes = new Map(report.files.map((file, index) => [file.path, index]));

// An attribute that starts with "on" is a listener; one that is null or false is left out.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

// `tag` may carry classes, as in "td.figure".
function html(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = fill(document.createElement(name), attributes, children);
  if (classes.length) node.classList.add(...classes);
  return node;
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const grouped = (number) => number.toLocaleString("en-US");
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
const covered = (counts) => counts.observed + counts.inferred;
const coveredShare = (counts) => (counts.total ? covered(counts) / counts.total : 0);
const fraction = (counts) => `${grouped(covered(counts))} / ${grouped(counts.total)}`;

// Only nothing is 0.0%, and only all is 100.0%.
function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(100 * (share < 1 ? Math.min(share, 0.999) : share)).toFixed(1)}%`;
}

function sourceLink(path, line) {
  const escaped = encodeURIComponent(path).replaceAll("%2F", "/");
  return `#source/${escaped}${line ? `:${line}` : ""}`;
}

function card(title, extra, ...content) {
  return html("section.card", {}, html("div.card-head", {}, html("h2", {}, title), extra), content);
}

function searchBox(label, listeners) {
  return html("input", { type: "search", placeholder: `${label}  ( / )`, "aria-label": label, ...listeners });
}

// Buttons of which one is pressed. `pick` is called at once for the first.
function choice(labels, pick) {
  const press = (chosen) => {
    for (const button of buttons) button.setAttribute("aria-pressed", button.textContent === chosen);
    pick(chosen);
  };
  const buttons = labels.map((label) => html("button", { onclick: () => press(label) }, label));
  if (labels.length) press(labels[0]);
  return html("div.choice", {}, buttons);
}

// Observed, inferred and estimated code, side by side.
function coverageBar(counts) {
  const unseen = counts.estimate ? counts.estimate.value - covered(counts) : 0;
  const parts = { observed: counts.observed, inferred: counts.inferred, estimated: unseen };
  const title = Object.entries(parts).map(([kind, count]) => `${grouped(count)} ${kind}`).join(", ");
  const part = ([kind, count]) => html(`span.${kind}`, { style: `width:${(100 * count) / (counts.total || 1)}%` });
  return html("span.bar", { title, role: "img", "aria-label": title }, Object.entries(parts).map(part));
}

function heatBar(share, of = 1) {
  const bar = html("span.bar", {}, html("span.heat", { style: `width:${(100 * share) / (of || 1)}%` }));
  return html("span.meter", {}, html("span", {}, percent(share)), bar);
}

// A table that sorts by any column with a `key`, and shows a page of rows at a time.
// `rows(compare)` gives the rows in order. A column is { title, cell, key, figure, width }.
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

  function compare(a, b) {
    const [x, y] = [column?.key(a), column?.key(b)];
    return ((x > y) - (x < y)) * (descending ? -1 : 1);
  }

  function draw() {
    const all = rows(compare);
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
