// One file's text, with heat, evidence and branches. Rows are drawn in chunks, as they come into view.

const LINE_HEIGHT = 20;
const CHUNK = 200;
// Up to this many lines are all drawn at once, so that the browser's own search and printing work.
const SMALL_FILE = 3000;
/** @type {Record<string, { name: string, glyph: string, hint: string }>} */
const EVIDENCE = {
  o: { name: "observed", glyph: "●", hint: "observed: sampled, on a stack, or probed" },
  i: { name: "inferred", glyph: "◐", hint: "inferred: proven by the code around it" },
  n: { name: "unseen", glyph: "○", hint: "not seen" },
};

class Listing {
  /** @param {number} index */
  constructor(index) {
    /** @type {Annotated} */
    const data = embedded(`file-${index}`);
    const file = report.files[index];
    this.path = file.path;
    this.totals = file.totals;
    this.self = file.self;
    this.warning = data.warning;
    this.functions = data.functions;
    this.text = data.text?.split("\n") ?? [];
    this.tokens = data.tokens.split(",");
    /** @type {Map<number, string>} */
    this.status = new Map();
    data.lines.forEach((line, at) => this.status.set(line, data.statuses[at]));
    this.heat = new Map(data.heat.map(([line, own, total]) => [line, { own, total }]));
    this.hottest = data.heat[0]?.[0];
    this.mostHeat = data.heat[0]?.[1];
    this.decisions = Map.groupBy(data.decisions, ([line]) => line);
    this.unseen = data.lines.filter((_, at) => data.statuses[at] === "n" && data.statuses[at - 1] !== "n");
    // Lines that the text lacks are shown only if something is known of them.
    const beyond = new Set(data.lines.concat([...this.heat.keys()]).filter((line) => line > this.text.length));
    this.numbers = this.text.map((_, at) => at + 1).concat([...beyond].sort((a, b) => a - b));
  }

  /** @param {number} line */
  row(line) {
    const evidence = EVIDENCE[this.status.get(line)];
    const heat = this.heat.get(line);
    const warmth = heat?.own && `--warmth:${Math.round(12 + 58 * Math.sqrt(heat.own / this.mostHeat))}%`;
    return html("div.line", { class: evidence?.name, "data-line": line },
      html("span.own", { style: warmth || null }, heat?.own > 0 && percent(heat.own)),
      html("span.total", {}, heat && percent(heat.total)),
      html("a.number", { href: sourceLink(this.path, line), tabindex: -1 }, String(line)),
      html("span.mark", { title: evidence?.hint }, evidence?.glyph),
      html("code", {}, this.code(line)),
      this.branches(line));
  }

  /** @param {number} line */
  code(line) {
    let end = 0;
    return Array.from((this.tokens[line - 1] ?? "").matchAll(/(\D)(\d+)/g), ([, kind, length]) => {
      const piece = this.text[line - 1].slice(end, (end += Number(length)));
      return kind === "p" ? piece : html(`span.token-${kind}`, {}, piece);
    });
  }

  // A chip for each decision, with a mark for each way out of it; or a count, if there are many.
  /** @param {number} line */
  branches(line) {
    const decisions = this.decisions.get(line)?.map(([, outcomes]) => [...outcomes]) ?? [];
    /** @param {string} way */
    const mark = (way) => html(`span.${EVIDENCE[way].name}`, {}, EVIDENCE[way].glyph);
    return (decisions.length > 6 ? [decisions.flat()] : decisions).map((ways) => {
      const taken = ways.filter((way) => way !== "n").length;
      const title = `${taken} of ${ways.length} branch outcomes covered`;
      return html("span.decision", { title }, ways.length > 8 ? `${taken}/${ways.length}` : ways.map(mark));
    });
  }
}

/** @type {(index: number) => View} */
function sourceView(index) {
  const listing = new Listing(index);
  const { numbers, unseen } = listing;
  let current = 0;

  const chunks = Array.from({ length: Math.ceil(numbers.length / CHUNK) }, (_, at) => {
    const lines = numbers.slice(at * CHUNK, (at + 1) * CHUNK);
    return Object.assign(html("div", { style: `height:${lines.length * LINE_HEIGHT}px` }), { lines });
  });
  /** @param {(typeof chunks)[number]} chunk */
  const draw = (chunk) => chunk.firstChild ?? chunk.append(...chunk.lines.map((line) => listing.row(line)));
  const pane = html("div.listing", { tabindex: 0, role: "region", "aria-label": "Source" }, html("div", {},
    html("div.line.legend", {}, html("span.own", {}, "self"), html("span.total", {}, "total"),
      html("span.number", {}, "line"), html("span.mark"),
      Object.values(EVIDENCE).map(({ name, glyph, hint }) =>
        html("span.entry", {}, html(`span.${name}`, {}, glyph), ` ${hint.split(":")[0]}`)),
      html("span.entry", {}, html("span.decision", {}, html("span.observed", {}, "●"), "○"), " outcomes of a branch")),
    chunks));
  /** @type {IntersectionObserverCallback} */
  const inView = (entries) =>
    entries.forEach((entry) => entry.isIntersecting && draw(/** @type {(typeof chunks)[number]} */ (entry.target)));
  const observer = new IntersectionObserver(inView, { root: pane, rootMargin: "1000px" });
  chunks.forEach(numbers.length <= SMALL_FILE ? draw : (chunk) => observer.observe(chunk));

  /** @param {number} line */
  function go(line) {
    const at = numbers.findIndex((number) => number >= line);
    if (at < 0) return;
    current = numbers[at];
    const chunk = chunks[Math.floor(at / CHUNK)];
    draw(chunk);
    pane.querySelector(".current")?.classList.remove("current");
    chunk.children[at % CHUNK].classList.add("current");
    const offset = at * LINE_HEIGHT - pane.scrollTop;
    const above = Math.round(pane.clientHeight / 3 / LINE_HEIGHT);
    if (offset < 0 || offset > pane.clientHeight - 4 * LINE_HEIGHT) pane.scrollTop = (at - above) * LINE_HEIGHT;
    history.replaceState(null, "", sourceLink(listing.path, current));
  }

  /** @param {string} text */
  function find(text) {
    /** @param {number} line */
    const holds = (line) => listing.text[line - 1]?.toLowerCase().includes(text.toLowerCase());
    go(/^\d+$/.test(text) ? Number(text) : (numbers.find((line) => line > current && holds(line)) ?? numbers.find(holds)));
  }

  const keys = {
    H: () => go(listing.hottest),
    n: () => go(unseen.find((line) => line > current) ?? unseen[0]),
    N: () => go(unseen.findLast((line) => line < current) ?? unseen.at(-1)),
    j: () => go(current + 1),
    k: () => go(numbers.findLast((line) => line < current)),
  };
  /** @param {Annotated["functions"][number]} place */
  const option = ([line, name, status]) => html("option", { value: line }, `${EVIDENCE[status].glyph} ${name.slice(0, 90)}`);
  const tools = html("div.tools", {},
    html("button", { onclick: keys.H, disabled: !listing.hottest, title: "H" }, "Hottest line"),
    html("button", { onclick: keys.n, disabled: !unseen.length, title: "n" }, "Next not seen"),
    listing.functions.length > 0 &&
      html("select", { "aria-label": "Go to function", onchange: ({ target }) => go(Number(target.value)) },
        html("option", { hidden: "" }, "Go to function"), listing.functions.map(option)),
    searchBox("Find text or line", { onkeydown: ({ key, target }) => key === "Enter" && find(target.value) }));
  const totals = FILE_KINDS.filter((kind) => listing.totals?.[kind].total);
  const facts = [listing.path, ...totals.map((kind) => `${fraction(listing.totals[kind])} ${kind}`), `${percent(listing.self)} of the time`];
  const node = card(baseName(listing.path), tools,
    html("p.muted.small", {}, facts.join("  ·  ")), listing.warning && html("p.warning", {}, listing.warning), pane);
  node.classList.add("source");
  /** @param {number} line */
  const show = (line) => {
    pane.focus({ preventScroll: true });
    // Opened without a line, a file may begin with thousands that have no code.
    const first = Math.min(listing.status.keys().next().value ?? Infinity, listing.hottest ?? Infinity);
    if (line) go(line);
    else if (first < Infinity) pane.scrollTop = (numbers.indexOf(first) - 8) * LINE_HEIGHT;
  };
  return { node, keys, show };
}
