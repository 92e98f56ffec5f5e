// Where the time went: the table of hotspots, and the flame graph.

const shortNames = new Map(report.short_names);

/** @type {(hottest?: number) => Column<Hotspot>[]} */
function hotspotColumns(hottest) {
  /** @param {Hotspot} spot */
  const place = (spot) => (spot.file ? `${baseName(spot.file)}:${spot.line}` : baseName(spot.module ?? ""));
  /** @param {Hotspot} spot */
  const link = (spot) => {
    if (!fileIndexes.has(spot.file)) return html("span.muted", { title: spot.file ?? spot.module }, place(spot));
    return html("a", { href: sourceLink(spot.file, spot.line), title: spot.file }, place(spot));
  };
  /** @param {Hotspot} spot */
  const short = (spot) => shortNames.get(spot.function) ?? spot.function;
  /** @param {Hotspot} spot */
  const name = (spot) =>
    html("code", { title: spot.function }, spot.address && html("span.muted", {}, `${spot.address} `), short(spot));
  return [
    { title: "Self", figure: true, width: 9, key: (spot) => spot.self, cell: (spot) => heatBar(spot.self, hottest) },
    { title: "Total", figure: true, width: 5, key: (spot) => spot.total, cell: (spot) => percent(spot.total) },
    { title: "Function", key: (spot) => spot.function, cell: name },
    { title: "Where", width: 16, key: place, cell: link },
    { title: "Samples", figure: true, width: 6, key: (spot) => spot.self_samples, cell: (spot) => grouped(spot.self_samples) },
  ];
}

function hotspotsView() {
  const holder = html("div");
  /** @type {Table} */
  let shown;
  const search = searchBox("Search hotspots", { oninput: () => shown.draw() });
  const kinds = choice(["function", "line", "block"], (kind) => {
    const spots = report.hotspots[kind];
    /** @param {Hotspot} spot */
    const matches = (spot) =>
      `${spot.function}\n${spot.file ?? spot.module ?? ""}`.toLowerCase().includes(search.value.toLowerCase());
    shown = table(hotspotColumns(spots[0]?.self), (compare) => spots.filter(matches).sort(compare), { sorted: 0 });
    holder.replaceChildren(shown.node);
  });
  return { node: card("Hotspots", html("div.tools", {}, kinds, search), holder) };
}

function flameView() {
  const template = /** @type {HTMLTemplateElement} */ (document.getElementById("flame-graph"));
  const graph = document.importNode(/** @type {SVGSVGElement} */ (template.content.firstElementChild), true);
  const hint = "Click a frame to zoom. Code in scope is orange, and other code is blue.";
  const status = html("p.muted.status", { "aria-live": "polite" }, hint);
  const flame = flameGraph(graph, (text) => (status.textContent = text || hint));
  const search = searchBox("Highlight functions", { oninput: () => flame.search(search.value) });
  const tools = html("div.tools", {}, html("button", { onclick: flame.reset }, "Reset zoom"), search);
  const show = () => {
    flame.draw();
    graph.focus({ preventScroll: true });
  };
  return { node: card("Flame graph", tools, status, graph), show };
}
