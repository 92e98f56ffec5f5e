// Where the time went: the table of hotspots.

const SELF = { title: "Self", hint: "Share of time in this code itself", figure: true };
const TOTAL = { title: "Total", hint: "Share of time in this code and all that it calls", figure: true };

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
  /** @type {Grouping} */
  let grouping;
  const search = searchBox("Search hotspots", () => shown.draw());
  const kinds = choice(["function", "line", "block"], (kind) => {
    grouping = kind;
    const spots = profile.hotspots(kind);
    function found() {
      const matches = matcher(search.value);
      // A line that is searched for finds its function too.
      const lines = kind === "function" && parsePlace(search.value.trim()).line ? profile.hotspots("line") : [];
      const owners = new Set(lines.filter(matches).map((line) => line.name));
      return spots.filter((spot) => matches(spot) || owners.has(spot.name) || spot.address === search.value.trim());
    }
    const empty = () => noMatch("hotspots", search.value);
    shown = table(hotspotColumns(kind, spots[0]?.self), (compare) => found().sort(compare), { sorted: 0, empty });
    holder.replaceChildren(shown.node);
  });
  const hint = "Self is time in the code itself, and total adds what it calls. A name leads to callers and callees.";
  const node = card("Hotspots", html("div.tools", {}, kinds, search), html("p.muted.small", {}, hint), holder);
  return { node, retime: () => kinds.press(grouping) };
}
