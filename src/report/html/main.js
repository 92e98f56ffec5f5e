// Handles the keys that all views share, and starts the page.

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

/** @param {number} offset */
function focusRow(offset) {
  const rows = /** @type {HTMLElement[]} */ ([...main.querySelectorAll("tbody tr")].map((row) => row.querySelector("a, button")).filter(Boolean));
  const focused = rows.findIndex((row) => row.closest("tr").contains(document.activeElement));
  const firstInView = () => rows.find((row) => row.getBoundingClientRect().top >= 0);
  (focused < 0 ? firstInView() : rows[focused + offset])?.focus();
}

/** @type {Keys} */
const KEYS = {
  ...Object.fromEntries(Object.keys(TABS).map((name, at) => [at + 1, () => navigate(name)])),
  "/": () => main.querySelector("input")?.focus(),
  "?": () => /** @type {HTMLDialogElement} */ (document.getElementById("keys")).showModal(),
  j: () => focusRow(1),
  k: () => focusRow(-1),
  t: switchTheme,
  ...strip?.keys(),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (/** @type {Element} */ (event.target).closest("input, dialog")) return;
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
history.scrollRestoration = "manual";
addEventListener("hashchange", () => route());
// Two steps that differ only in their period have the same hash.
addEventListener("popstate", () => query !== location.search && route());
route();
