// Shows the view that the address names, and handles the keys that all views share.

/** @type {Record<string, () => View>} */
const VIEWS = { summary: summaryView, hotspots: hotspotsView, flame: flameView, files: filesView };
const main = document.querySelector("main");
/** @type {Map<string | number, View>} */
const built = new Map();
/** @type {View} */
let view;

function route() {
  const [, escaped, line] = location.hash.match(/^#source\/([^:]*)(?::(\d+))?$/) ?? [];
  const file = escaped ? report.files.findIndex(({ path }) => sourceLink(path) === `#source/${escaped}`) : -1;
  const name = file >= 0 ? "files" : (Object.keys(VIEWS).find((own) => location.hash === `#${own}`) ?? "summary");
  const key = file >= 0 ? file : name;
  if (!built.has(key)) built.set(key, file >= 0 ? sourceView(file) : VIEWS[name]());
  if (view !== built.get(key)) {
    view = built.get(key);
    main.replaceChildren(view.node);
    scrollTo(0, 0);
  }
  for (const tab of document.querySelector("nav").querySelectorAll("a")) {
    tab.setAttribute("aria-current", String(tab.dataset.view === name));
  }
  view.show?.(Number(line));
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

/** @param {number} step */
function focusRow(step) {
  const rows = /** @type {HTMLElement[]} */ ([...main.querySelectorAll("tbody a, tbody button")]);
  rows[Math.max(rows.findIndex((row) => row === document.activeElement) + step, 0)]?.focus();
}

/** @type {Keys} */
const KEYS = {
  ...Object.fromEntries(Object.keys(VIEWS).map((name, at) => [at + 1, () => (location.hash = name)])),
  "/": () => main.querySelector("input")?.focus(),
  "?": () => /** @type {HTMLDialogElement} */ (document.getElementById("keys")).showModal(),
  j: () => focusRow(1),
  k: () => focusRow(-1),
  t: switchTheme,
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (/** @type {Element} */ (event.target).matches("input, select")) {
    if (event.key !== "Escape") return;
    /** @type {HTMLElement} */
    const content = main.querySelector("[tabindex='0']") ?? main.querySelector("th button");
    content?.focus();
    return;
  }
  const action = view.keys?.[event.key] ?? KEYS[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
document.getElementById("theme").addEventListener("click", switchTheme);
document.getElementById("show-keys").addEventListener("click", KEYS["?"]);
document.getElementById("title").textContent = report.title;
document.getElementById("subtitle").textContent =
  [report.run?.started?.replace("T", " ").replace("Z", " UTC"), report.subtitle].filter(Boolean).join(", ");
addEventListener("hashchange", route);
route();
