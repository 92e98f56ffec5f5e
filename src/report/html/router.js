// Shows the view that the address names, and keeps the reader's place in each step of the history.

/** The views of the tabs, in the order of their keys. @type {Record<string, () => View>} */
const TABS = { summary: summaryView, hotspots: hotspotsView, flame: flameView, files: filesView, functions: functionsView };
const main = document.querySelector("main");
/** @type {Map<unknown, View>} */
const built = new Map();
/** How to return to where the reader was, by step of the history and by view. @type {Map<number | View, () => void>} */
const bookmarks = new Map();
/** @type {View} */
let view;
/** @type {number} */
let step;

/** @type {(key: unknown, build: () => View) => View} */
function builtOnce(key, build) {
  if (!built.has(key)) built.set(key, build());
  return built.get(key);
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

function route() {
  if (view) {
    const place = bookmark();
    bookmarks.set(step, place).set(view, place);
  }
  // Only a step that is returned to has a state already.
  step = history.state ?? performance.timeOrigin + performance.now();
  history.replaceState(step, "");
  const next = resolve(currentAddress());
  if (view !== next.view) {
    view = next.view;
    main.replaceChildren(view.node);
    scrollTo(0, 0);
  }
  for (const tab of document.querySelector("nav").querySelectorAll("a")) {
    tab.setAttribute("aria-current", String(tab.dataset.view === next.tab));
  }
  const restore = bookmarks.get(step) ?? (next.argument ? null : bookmarks.get(view));
  view.show?.(restore ? "" : next.argument);
  restore?.();
}
