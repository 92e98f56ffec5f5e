// A table that sorts, pages, and gives up its lesser columns to keep room for the names.

// In rem: the least room for the column that has no width, and the room below which bars are left out.
const NAME_ROOM = 16;
const ROOM_FOR_BARS = 32;
const WIDTH_WITHOUT_BAR = 5.5;

/**
 * The columns that fit in `room` rem, with their widths.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {number} room
 */
function fittingColumns(columns, room) {
  /** @param {Column<Row>} column */
  const width = (column) => (column.bar && room < ROOM_FOR_BARS ? WIDTH_WITHOUT_BAR : column.width);
  const widths = new Map(columns.map((column) => [column, width(column)]));
  const needed = () => [...widths.values()].reduce((sum, own) => sum + (own ?? NAME_ROOM), 0);
  for (const column of columns.filter((own) => own.drop).sort((a, b) => a.drop - b.drop)) {
    if (needed() > room) widths.delete(column);
  }
  return widths;
}

/**
 * Sorts by any column with a `key`, and shows a page of rows at a time. `rows(compare)` gives the
 * rows in order, and `empty()` says why there are none.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {(compare: Compare<Row>) => Row[]} rows
 * @param {{ sorted?: number | null, page?: number, empty?: () => Child }} options
 * @returns {Table}
 */
function table(columns, rows, { sorted = null, page = 300, empty = () => "Nothing to show." } = {}) {
  let [column, descending, limit] = [columns[sorted], columns[sorted]?.figure, page];
  const body = html("tbody");
  const nothing = html("p.muted.nothing", { role: "status" });
  const more = html("button.more", { onclick: () => ((limit += 5 * page), draw()) });
  const headings = columns.map((own) => {
    const sort = () => {
      [column, descending] = [own, own === column ? !descending : own.figure];
      draw();
    };
    const title = own.key ? html("button", { onclick: sort }, own.title) : own.title;
    return html("th", { scope: "col", class: own.figure && "figure", title: own.hint }, title);
  });
  // It has the table's width but no height, so that fitting the table never resizes it.
  const ruler = html("div");
  const grid = html("table", {}, html("thead", {}, html("tr", {}, headings)), body);

  /** @type {Compare<Row>} */
  function compare(a, b) {
    const [x, y] = [column?.key(a), column?.key(b)];
    return (Number(x > y) - Number(x < y)) * (descending ? -1 : 1);
  }

  function fit() {
    if (!ruler.isConnected) return;
    const room = ruler.clientWidth / parseFloat(getComputedStyle(document.documentElement).fontSize);
    const widths = fittingColumns(columns, room);
    grid.classList.toggle("no-bars", room < ROOM_FOR_BARS);
    columns.forEach((own, at) => {
      headings[at].style.width = widths.get(own) ? `${widths.get(own)}rem` : "";
      for (const row of grid.querySelectorAll("tr")) row.cells[at].hidden = !widths.has(own);
    });
  }

  function draw() {
    const all = rows(compare);
    /** @param {Row} row */
    const cells = (row) => columns.map((own, at) =>
      html("td", { class: own.figure && "figure", hidden: headings[at].hidden }, own.cell(row)));
    body.replaceChildren(...all.slice(0, limit).map((row) => html("tr", {}, cells(row))));
    refill(nothing, !all.length && empty());
    more.hidden = all.length <= limit;
    more.textContent = `Show more (${grouped(all.length - limit)} left)`;
    const order = descending ? "descending" : "ascending";
    headings.forEach((heading, at) => heading.setAttribute("aria-sort", columns[at] === column ? order : "none"));
  }

  draw();
  new ResizeObserver(fit).observe(ruler);
  return { node: html("div.table", {}, ruler, grid, nothing, more), draw };
}
