// Where the time went: the table of hotspots, and the flame graph.

const SELF = { title: "Self", hint: "Share of time in this code itself", figure: true };
const TOTAL = { title: "Total", hint: "Share of time in this code and all that it calls", figure: true };

/** @type {(grouping: Grouping) => NamedHotspot[]} */
const hotspotsBy = (grouping) => report.hotspots[grouping].map((spot) =>
  ({ ...spot, name: spot.function, short: shortNames.get(spot.function), path: spot.file ?? spot.module }));

/** @type {(grouping: Grouping, hottest?: number) => Column<NamedHotspot>[]} */
function hotspotColumns(grouping, hottest) {
  // When the next column is left out, the place goes under the name.
  /** @param {NamedHotspot} spot */
  const name = (spot) => [nameLabel(spot), html("span.folded", {}, placeLabel(spot))];
  /** @type {Column<NamedHotspot>[]} */
  const columns = [
    { ...SELF, width: 9, bar: true, key: (spot) => spot.self, cell: (spot) => heatBar(spot.self, hottest) },
    { ...TOTAL, width: 5, drop: 2, key: (spot) => spot.total, cell: (spot) => percent(spot.total) },
    { title: "Function", key: (spot) => spot.name, cell: name },
    { title: "Where", width: 12, drop: 4, key: placeOrder, cell: placeLabel },
    grouping === "block" && { title: "Address", width: 7, drop: 3, key: (spot) => Number(spot.address ?? 0), cell: (spot) => spot.address },
    { title: "Samples", figure: true, width: 6, drop: 1, key: (spot) => spot.self_samples, cell: (spot) => grouped(spot.self_samples) },
  ];
  return columns.filter(Boolean);
}

/** @returns {View} */
function hotspotsView() {
  const holder = html("div");
  /** @type {Table} */
  let shown;
  const search = searchBox("Search hotspots", () => shown.draw());
  const kinds = choice(["function", "line", "block"], (kind) => {
    const spots = hotspotsBy(kind);
    function found() {
      const matches = matcher(search.value);
      // A line that is searched for finds its function too.
      const lines = kind === "function" && parsePlace(search.value.trim()).line ? hotspotsBy("line") : [];
      const owners = new Set(lines.filter(matches).map((line) => line.name));
      return spots.filter((spot) => matches(spot) || owners.has(spot.name) || spot.address === search.value.trim());
    }
    const empty = () => noMatch("hotspots", search.value);
    shown = table(hotspotColumns(kind, spots[0]?.self), (compare) => found().sort(compare), { sorted: 0, empty });
    holder.replaceChildren(shown.node);
  });
  const hint = "Self is time in the code itself, and total adds what it calls. A name leads to callers and callees.";
  return { node: card("Hotspots", html("div.tools", {}, kinds, search), html("p.muted.small", {}, hint), holder) };
}

/** Its argument names a function, whose frames it marks. @returns {View} */
function flameView() {
  const template = /** @type {HTMLTemplateElement} */ (document.getElementById("flame-graph"));
  const graph = document.importNode(/** @type {SVGSVGElement} */ (template.content.firstElementChild), true);
  const hint = "Callers are above, and width is time. Code in scope is orange, and other code is blue.";
  const status = html("p.muted.status", { "aria-live": "polite" }, hint);
  const invitation = "Click a frame to zoom to it.";
  const chosen = html("div.tools.chosen-function", {}, invitation);
  /** @param {number} id */
  function offerLinks(id) {
    const own = functionData().functions[id];
    refill(chosen, own
      ? [nameLabel(own), html("a.button", { href: functionLink(own) }, "Callers and callees"), functionLinks(own)]
      : invitation);
  }
  const flame = flameGraph(graph, (text) => (status.textContent = text || hint), offerLinks);
  const next = html("button", { onclick: flame.nextMatch, title: "n", disabled: true }, "Next match");
  const search = searchBox("Highlight functions", () => next.toggleAttribute("disabled", !flame.search(search.value)), flame.nextMatch);
  const tools = html("div.tools", {}, html("button", { onclick: flame.reset }, "Reset zoom"), next);
  /** @param {string} argument */
  function show(argument) {
    flame.draw();
    graph.focus({ preventScroll: true });
    if (!argument) return;
    const own = findFunction(argument);
    search.value = own.name;
    next.toggleAttribute("disabled", !flame.search(own.name, own.id));
    flame.nextMatch();
  }
  return { node: card("Flame graph", search, html("div.flame-bar", {}, chosen, tools, status), graph), keys: { n: flame.nextMatch }, show };
}
