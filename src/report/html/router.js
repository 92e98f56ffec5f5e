// Shows the view that the address names, and keeps the reader's place in each step of the history.

/** The views of the tabs, in the order of their keys. @type {Record<string, () => View>} */
const TABS = { summary: summaryView, hotspots: hotspotsView, flame: flameView, files: filesView, functions: functionsView };
const main = document.querySelector("main");
const strip = timeline && new TimelineStrip(selectStretch);
/** Each view with the profile that it last drew. @type {Map<unknown, [View, Profile]>} */
const built = new Map();
/** How to return to where the reader was, by step of the history and by view. @type {Map<number | View, () => void>} */
const bookmarks = new Map();
/** @type {View} */
let view;
/** @type {number} */
let step;
/** The query of the address that `profile` is for. @type {string} */
let query;

/** @type {(key: unknown, build: () => View) => View} */
function builtOnce(key, build) {
  let [known, drawn] = built.get(key) ?? [];
  if (drawn !== profile && known?.retime) known.retime();
  else if (drawn !== profile) known = build();
  built.set(key, [known, profile]);
  return known;
}

/** @type {(problem: string, ...advice: Child[]) => Route} */
function notFound(problem, ...advice) {
  return { view: { node: card("Not in this report", null, html("p.warning", {}, problem), advice.map((own) => html("p", {}, own))) } };
}

/** @type {(argument: string) => Route} */
function sourceRoute(argument) {
  const { path, line } = fileIndexes.has(argument) ? { path: argument, line: null } : parsePlace(argument);
  const files = filesAt(path);
  if (files.length === 1) {
    return { tab: "files", view: builtOnce(files[0], () => sourceView(files[0])), argument: String(line ?? "") };
  }
  const similar = filesAt(baseName(path)).map((file) => html("a", { href: sourceLink(file.path, line) }, file.path));
  const problem = files.length ? `Several files are named “${path}”.` : `There is no file “${path}”.`;
  return notFound(problem, ...similar, html("a", { href: "#files" }, "All files"));
}

/** @type {(address: string) => Route} */
function resolve(address) {
  const [, name, argument] = (address || "summary").match(/^([^/]*)\/?(.*)$/s);
  if (name === "source") return sourceRoute(argument);
  if (name === "function" || (name === "flame" && argument)) {
    const own = findFunction(argument);
    if (!own) return notFound(`There is no function “${argument}”.`, html("a", { href: "#functions/all" }, "All functions"));
    if (name === "function") return { tab: "functions", view: builtOnce(own, () => functionView(own)) };
  }
  if (name === "files" && ASKED.includes(argument)) return { tab: name, view: builtOnce(address, () => filesView(argument)) };
  if (Object.hasOwn(TABS, name)) return { tab: name, view: builtOnce(name, TABS[name]), argument };
  return notFound(`There is no view “${name}”.`, html("a", { href: "#summary" }, "Summary"));
}

function currentAddress() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    // A link was cut short in the middle of an escape.
    return location.hash.slice(1);
  }
}

function bookmark() {
  const [top, focused, restoreView] = [scrollY, /** @type {HTMLElement} */ (document.activeElement), view.bookmark?.()];
  return () => {
    restoreView?.();
    if (main.contains(focused)) focused.focus({ preventScroll: true });
    scrollTo(0, top);
  };
}

/** Narrows the views to a stretch or else widens them to all time, as a step that Back undoes. @param {Stretch} [stretch] */
function selectStretch(stretch) {
  if (addressWith(stretch) === location.href) return;
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  history.pushState(null, "", addressWith(stretch));
  route({ keepsPlace: true });
  focused?.focus({ preventScroll: true });
}

function followPeriod() {
  query = location.search;
  const { stretch, problem } = periodInAddress();
  const narrowed = stretch && stretchProfile(stretch);
  profile = narrowed ?? wholeProfile;
  strip?.show(stretch, narrowed?.samples);
  refill(document.getElementById("bad-period"), problem && html("p.warning", {}, problem));
}

function route({ keepsPlace = false } = {}) {
  if (view) {
    const place = bookmark();
    bookmarks.set(step, place).set(view, place);
  }
  // Only a step that is returned to has a state already.
  step = history.state ?? performance.timeOrigin + performance.now();
  history.replaceState(step, "");
  if (query !== location.search) followPeriod();
  const next = resolve(currentAddress());
  if (view !== next.view) {
    view = next.view;
    main.replaceChildren(view.node);
    scrollTo(0, 0);
  }
  document.body.dataset.tab = next.tab;
  for (const tab of document.querySelector("nav").querySelectorAll("a")) {
    tab.setAttribute("aria-current", String(tab.dataset.view === next.tab));
  }
  const restore = bookmarks.get(step) ?? (next.argument && !keepsPlace ? null : bookmarks.get(view));
  view.show?.(restore ? "" : next.argument);
  restore?.();
}
