// The first view: gauges, coverage over time, the hottest code, watches and health.

const KINDS = report.criteria.filter((criterion) => criterion.is_basic).map(({ name }) => name);

/** @type {Partial<Record<Kind, string>>} */
const KIND_HINTS = {
  blocks: "Stretches of machine code with no jump into or out of their middle",
  branches: "The outcomes of conditional jumps and switches",
};
/** Where to find what was not seen. @type {Partial<Record<Kind, string>>} */
const UNSEEN_LINKS = { lines: "#files", functions: "#functions/not seen" };
/** @type {Partial<Record<Kind, string>>} */
const NOT_RUN_LINKS = { lines: "#files", functions: "#functions/not run" };

/** @type {(key: string, label: Child, value: Child) => HTMLElement} */
const keyed = (key, label, value) => html(`div.${key}`, {}, html("dt", {}, html(`span.key.${key}`), label), html("dd", {}, value));

// The parts add up to the whole. The estimate is a part of what is not seen.
/** @param {Kind} kind */
function gauge(kind) {
  const counts = report.totals[kind];
  /** @param {number} estimate */
  const unproven = (estimate) => grouped(beyondProof(estimate, counts));
  const { value, low, high } = counts.estimate ?? {};
  const interval = counts.estimate && html("span.muted", { title: "95% interval" }, ` (${unproven(low)}–${unproven(high)})`);
  /** @type {(href: string | undefined, label: string) => Child} */
  const linked = (href, label) => (href ? html("a", { href }, label) : label);
  return html("section.card.gauge", {},
    html("h2", { title: KIND_HINTS[kind] }, `${kind} covered`),
    html("p", {}, html("strong", {}, percent(coveredShare(counts))), html("span.muted", {}, fraction(counts))),
    coverageBar(counts),
    html("dl", {},
      keyed("observed", "observed", grouped(counts.observed)),
      keyed("inferred", "inferred", grouped(counts.inferred)),
      keyed("unseen", linked(UNSEEN_LINKS[kind], "not seen"), grouped(notSeen(counts))),
      counts.estimate && keyed("estimated", "of which likely ran", [`≈ ${unproven(value)}`, interval]),
      hasNotRun && keyed("not-run", linked(NOT_RUN_LINKS[kind], "not run"), grouped(counts.not_run))));
}

// The criteria that were asked for can be many, so each gets a row, which leads to the files.
function askedCard() {
  /** @param {Kind} kind */
  function row(kind) {
    const counts = report.totals[kind];
    return html("div", {},
      html("dt", {}, html("a", { href: `#files/${kind}` }, TITLES[kind])),
      html("dd.muted", {}, fraction(counts)),
      html("dd.meter", {}, html("span", {}, percent(coveredShare(counts))), coverageBar(counts)));
  }
  return card("Criteria covered", null, html("dl.asked", {}, ASKED.map(row)));
}

function glossary() {
  const estimate = "An estimate, with its 95% interval. It never counts as covered.";
  return html("dl.glossary.small", {},
    Object.values(EVIDENCE).map(({ name, label, meaning }) => keyed(name, label, meaning)),
    KINDS.some((kind) => report.totals[kind].estimate) && keyed("estimated", "likely ran", estimate));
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
  return svg("svg", { class: "chart", viewBox: "0 0 564 250", role: "img", "aria-label": `Covered ${kind} over time` },
    levels.map((level) => [
      svg("line", { x1: left, x2: right, y1: y(level), y2: y(level) }),
      svg("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, grouped(level)),
    ]),
    timeTicks(0, end).map(([seconds, label]) => svg("text", { x: x(seconds), y: bottom + 18, "text-anchor": "middle" }, label)),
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
    "Filled: observed and inferred code.",
    progress().at(-1).totals.blocks.estimate && "Dashed: the estimate of all that ran, with its 95% interval.",
    report.runs > 1 && `This is the longest of ${grouped(report.runs)} runs.`,
    !inSameScope() && "Counted in the scope of that run.",
  ];
  return card("Coverage over time", kinds, holder, html("p.muted.small", {}, notes.filter(Boolean).join(" ")));
}

function hottestCard() {
  const holder = html("div");
  const kinds = choice(["function", "line"], (kind) => {
    const hottest = profile.hotspots(kind).filter((spot) => spot.self > 0).slice(0, 8);
    /** @type {(column: Column<NamedHotspot>) => Column<NamedHotspot>} */
    const unsorted = (column) => ({ ...column, key: null });
    const [own, , name, place] = hotspotColumns(kind, hottest[0]?.self).map(unsorted);
    const columns = [{ ...own, width: 7.5 }, name, { ...place, width: 9.5 }];
    holder.replaceChildren(table(columns, () => hottest, { empty: () => "There are no samples." }).node);
  });
  return card("Hottest code", kinds, holder, html("a.small", { href: "#hotspots" }, "All hotspots"));
}

function threadsCard() {
  /** @type {Column<Thread>[]} */
  const columns = [
    { title: "Share", figure: true, width: 9, bar: true, cell: (thread) => heatBar(thread.share) },
    { title: "Name", cell: (thread) => thread.name },
    { title: "Thread id", figure: true, width: 6, cell: (thread) => String(thread.tid || "many") },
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
    KINDS.length > 0 && [html("div.gauges", {}, KINDS.map(gauge)), glossary()],
    ASKED.length > 0 && askedCard(),
    html("p", {}, html("strong", {}, report.outlook), report.not_run && ` ${report.not_run}`),
    // It holds the objections to a patch too. Where nothing is in scope, it may be the outlook.
    report.scope !== report.outlook && html("p.scope", {}, report.scope),
    report.watches.length > 0 && card("Watches", null, report.watches.map(watch)),
    html("div.halves", {},
      historyCard(),
      hottestCard(),
      card("Health", null, html("p", {}, report.health), report.findings.map(finding)),
      threadsCard()));
  return { node };
}
