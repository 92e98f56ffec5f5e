// The first view: gauges, coverage over time, the hottest code, watches and health.

const KINDS = /** @type {Kind[]} */ (["lines", "blocks", "branches", "functions"])
  .filter((kind) => report.totals[kind].total);

/** @param {Kind} kind */
function gauge(kind) {
  const counts = report.totals[kind];
  const { value, low, high } = counts.estimate ?? {};
  /** @type {(key: string, label: string, figure: Child) => Child} */
  const row = (key, label, figure) => [html("dt", {}, html(`span.key.${key}`), label), html("dd", {}, figure)];
  const estimate = counts.estimate
    ? [grouped(value), html("span.muted", { title: "95% interval" }, ` (${grouped(low)}–${grouped(high)})`)]
    : html("span.muted", {}, "none");
  return html("section.card.gauge", {},
    html("h2", {}, kind),
    html("p", {}, html("strong", {}, percent(coveredShare(counts))), html("span.muted", {}, fraction(counts))),
    coverageBar(counts),
    html("dl", {},
      row("observed", "observed", grouped(counts.observed)),
      row("inferred", "inferred", grouped(counts.inferred)),
      row("estimated", "estimate", estimate)));
}

// Steps of 1, 2 or 5 times a power of ten, from 0 to at least `top`.
/** @type {(top: number, least: number) => number[]} */
function ticks(top, least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(top / 5, least)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size * 5 >= top);
  return Array.from({ length: Math.max(Math.ceil(top / step), 1) + 1 }, (_, at) => +(at * step).toPrecision(6));
}

// The run counted in its own scope, so the page's totals continue its history only if that is the same.
const inSameScope = () => report.run.history.at(-1).totals.blocks.total === report.totals.blocks.total;

function progress() {
  const { history, seconds } = report.run;
  return report.runs === 1 && inSameScope() ? [...history, { seconds, totals: report.totals }] : history;
}

/** @param {Kind} kind */
function historyChart(kind) {
  const points = progress().map(({ seconds, totals }) => ({ seconds, ...totals[kind] }));
  const estimated = points.filter((point) => point.estimate);
  const [left, right, top, bottom] = [52, 548, 10, 226];
  const end = points.at(-1).seconds || 1;
  const levels = ticks(Math.max(...points.map(covered), ...estimated.map((at) => at.estimate.high)), 1);
  /** @param {number} seconds */
  const x = (seconds) => left + ((right - left) * seconds) / end;
  /** @param {number} count */
  const y = (count) => bottom - ((bottom - top) * count) / levels.at(-1);
  /** @type {(list: typeof points, count: (point: Counts) => number) => string} */
  const trace = (list, count) => list.map((point) => `${x(point.seconds)},${y(count(point))}`).join(" ");
  const floor = `${x(end)},${bottom} ${x(points[0].seconds)},${bottom}`;
  const band = `${trace(estimated, (at) => at.estimate.high)} ${trace(estimated.toReversed(), (at) => at.estimate.low)}`;
  const [unit, size] = end > 7200 ? ["h", 3600] : end > 300 ? ["min", 60] : ["s", 1];
  return svg("svg", { class: "chart", viewBox: "0 0 564 250", role: "img", "aria-label": `Covered ${kind} over time` },
    levels.map((level) => [
      svg("line", { x1: left, x2: right, y1: y(level), y2: y(level) }),
      svg("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, grouped(level)),
    ]),
    ticks(end / size, 0.001).filter((time) => time * size <= end).map((time) =>
      svg("text", { x: x(time * size), y: bottom + 18, "text-anchor": "middle" }, `${time} ${unit}`)),
    svg("polygon", { class: "inferred", points: `${trace(points, covered)} ${floor}` }),
    svg("polygon", { class: "observed", points: `${trace(points, (at) => at.observed)} ${floor}` }),
    svg("polygon", { class: "band", points: band }),
    svg("polyline", { points: trace(estimated, (at) => at.estimate.value) }));
}

function historyCard() {
  if (!KINDS.length || !report.run?.history.length || progress().length < 2) {
    return card("Coverage over time", null, html("p.muted", {}, "The recording holds too little history for a chart."));
  }
  const holder = html("div");
  const kinds = choice(KINDS, (kind) => holder.replaceChildren(historyChart(kind)));
  const notes = [
    progress().at(-1).totals.blocks.estimate && "Dashed: the estimate, with its 95% interval.",
    report.runs > 1 && `This is the longest of ${grouped(report.runs)} runs.`,
    !inSameScope() && "Counted in the scope of that run.",
  ];
  return card("Coverage over time", kinds, holder, html("p.muted.small", {}, notes.filter(Boolean).join(" ")));
}

function hottestCard() {
  const holder = html("div");
  const kinds = choice(["function", "line"], (kind) => {
    const hottest = report.hotspots[kind].filter((spot) => spot.self > 0).slice(0, 8);
    /** @type {(column: Column<Hotspot>) => Column<Hotspot>} */
    const unsorted = (column) => ({ ...column, key: null });
    const [own, , name, place] = hotspotColumns(hottest[0]?.self).map(unsorted);
    holder.replaceChildren(table([own, name, { ...place, width: 11 }], () => hottest).node);
  });
  return card("Hottest code", kinds, holder, html("a.small", { href: "#hotspots" }, "All hotspots"));
}

function threadsCard() {
  /** @type {Column<Thread>[]} */
  const columns = [
    { title: "Share", figure: true, width: 9, cell: (thread) => heatBar(thread.share) },
    { title: "Name", cell: (thread) => thread.name },
    { title: "Thread id", figure: true, width: 7, cell: (thread) => String(thread.tid || "many") },
  ];
  return card("Threads", null, table(columns, () => report.threads, { page: 6 }).node);
}

function summaryView() {
  /** @param {Overview["watches"][number]} watch */
  const watch = ([sentence, details]) => [html("p", {}, sentence), html("pre", {}, details.join("\n"))];
  /** @param {Overview["findings"][number]} finding */
  const finding = ({ problem, remedy }) => html("p.warning", {}, problem, html("span.muted", {}, `Fix: ${remedy}`));
  const node = html("div.stack", {},
    report.caveats.map((caveat) => html("p.warning", {}, caveat)),
    KINDS.length > 0 && html("div.gauges", {}, KINDS.map(gauge)),
    html("p", {}, html("strong", {}, report.outlook), " ", html("span.muted", {}, report.legend)),
    report.watches.length > 0 && card("Watches", null, report.watches.map(watch)),
    html("div.halves", {},
      historyCard(),
      hottestCard(),
      card("Health", null, html("p", {}, report.health), report.findings.map(finding)),
      threadsCard()));
  return { node };
}
