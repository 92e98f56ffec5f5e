// What the views share. Text from the recording only ever becomes text nodes.

/** @param {string} id */
const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
/** @type {Overview} */
const report = embedded("report");
const hasNotRun = Object.values(report.totals).some((counts) => counts.not_run > 0);
/** Of the criteria that have units, by name. */
const TITLES = Object.fromEntries(report.criteria.map(({ name, title }) => [name, title]));
/** The names of those that `--criteria` asked for. */
const ASKED = report.criteria.filter((criterion) => !criterion.is_basic).map(({ name }) => name);
const fileIndexes = new Map(report.files.map((file, index) => [file.path, index]));

/** What is known of a piece of code, by the letter that the data has for it. @type {Record<string, Evidence>} */
const EVIDENCE = {
  o: { name: "observed", glyph: "●", label: "observed", isCovered: true, meaning: "Proven to have run: a sample, a stack or a probe was in it." },
  i: { name: "inferred", glyph: "◐", label: "inferred", isCovered: true, meaning: "Proven too: observed code cannot have run without it." },
  n: { name: "unseen", glyph: "○", label: "not seen", isCovered: false, meaning: "No proof either way. It may have run." },
  ...(hasNotRun && { x: { name: "not-run", glyph: "×", label: "not run", isCovered: false, meaning: "Proven not to have run: a trap lay on it, and was never hit." } }),
};

/** @type {<Value>(compute: () => Value) => () => Value} */
function once(compute) {
  /** @type {ReturnType<typeof compute>} */
  let value;
  return () => (value ??= compute());
}

/** @param {string} link */
function navigate(link) {
  location.hash = link;
}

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

/** @type {(node: Element, content: Child) => void} */
function refill(node, content) {
  node.replaceChildren();
  fill(node, {}, [content]);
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
/** @type {(number: number, noun: string) => string} */
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
/** @param {string} path */
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
/** @param {Counts} counts */
const covered = (counts) => counts.observed + counts.inferred;
/** Neither covered nor proven not to have run. @param {Counts} counts */
const notSeen = (counts) => counts.total - covered(counts) - counts.not_run;
/** @param {string | undefined} status */
const isUncovered = (status) => EVIDENCE[status]?.isCovered === false;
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

// Steps of 1, 2 or 5 times a power of ten, from 0 to at least `top`.
/** @type {(top: number, least: number) => number[]} */
function ticks(top, least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(top / 5, least)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size * 5 >= top);
  return Array.from({ length: Math.max(Math.ceil(top / step), 1) + 1 }, (_, at) => +(at * step).toPrecision(6));
}

/** Round times between two, in seconds, each with its label. @type {(from: number, to: number) => [number, string][]} */
function timeTicks(from, to) {
  const [unit, size] = to - from > 7200 ? ["h", 3600] : to - from > 300 ? ["min", 60] : ["s", 1];
  const steps = ticks((to - from) / size, 0.001);
  const first = Math.ceil(from / size / steps[1]) * steps[1];
  const times = steps.map((step) => +(first + step).toPrecision(6));
  return times.filter((time) => time * size <= to).map((time) => [time * size, `${time} ${unit}`]);
}

/** @param {string} status */
const glyphOf = (status) => html(`span.glyph.${EVIDENCE[status].name}`, {}, EVIDENCE[status].glyph);

/** Short statements in a row. @param {...Child} items */
const facts = (...items) => html("p.facts", {}, items.filter(Boolean).map((item) => html("span", {}, item)));

/**
 * @param {string} title
 * @param {Child} extra
 * @param {...Child} content
 */
function card(title, extra, ...content) {
  return html("section.card", {}, html("div.card-head", {}, html("h2", {}, title), extra), content);
}

// Moves the focus from a search box to what it searches.
function leaveSearch() {
  /** @type {HTMLElement} */
  const content = document.querySelector("main :is([tabindex='0'], tbody a, .nothing a)") ?? document.querySelector("main th button");
  content?.focus({ preventScroll: true });
}

/** Esc clears it, which `changed` hears of as of any edit. @type {(label: string, changed: () => void, entered?: () => void) => HTMLInputElement} */
function searchBox(label, changed, entered = leaveSearch) {
  /** @type {Listener} */
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Enter") return entered();
    event.target.value = "";
    changed();
    leaveSearch();
  };
  const box = html("input", { type: "search", placeholder: `${label}  ( / )`, "aria-label": label, oninput: changed, onkeydown });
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
  return Object.assign(html("div.choice", {}, buttons), { press });
}

/** How much of an estimate lies beyond what is proven. @type {(estimate: number, counts: Counts) => number} */
const beyondProof = (estimate, counts) => Math.max(estimate - covered(counts), 0);

// Observed and inferred code, then the part of the rest that probably ran.
/** @param {Counts} counts */
function coverageBar(counts) {
  const parts = { observed: counts.observed, inferred: counts.inferred, estimated: beyondProof(counts.estimate?.value ?? 0, counts), "not-run": counts.not_run };
  const title = `${grouped(counts.observed)} observed, ${grouped(counts.inferred)} inferred, ${grouped(notSeen(counts))} not seen${hasNotRun ? `, ${grouped(counts.not_run)} not run` : ""}`;
  /** @param {[string, number]} part */
  const part = ([kind, count]) => html(`span.${kind}`, { style: `width:${(100 * count) / (counts.total || 1)}%` });
  return html("span.bar", { title, role: "img", "aria-label": title }, Object.entries(parts).map(part));
}

/** @param {number} share */
function heatBar(share, of = 1) {
  const bar = html("span.bar", {}, html("span.heat", { style: `width:${(100 * share) / (of || 1)}%` }));
  return html("span.meter", {}, html("span", {}, percent(share)), bar);
}
