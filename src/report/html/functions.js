// The list of all functions, and one function with its callers and callees.

const COMPLEXITY = { title: "Complexity", hint: "McCabe's cyclomatic complexity: one more than the function's two-way choices", figure: true };

/** Its times are those of the profile that is shown. */
class Func {
  /** @param {EmbeddedFunction} data @param {number} id @param {string[]} paths */
  constructor({ name, short, path, line, self = 0, total = 0, hottest_line, colour, status, lines, complexity }, id, paths) {
    this.id = id;
    this.name = name;
    this.short = short;
    this.path = paths[path];
    this.line = line;
    this.whole = { self, total, hottest_line };
    this.colour = colour;
    this.status = status;
    this.lines = lines;
    this.complexity = complexity;
  }

  get self() {
    return profile.timeOf(this).self;
  }

  get total() {
    return profile.timeOf(this).total;
  }

  get hottest_line() {
    return profile.timeOf(this).hottest_line;
  }
}

/** Read when first needed, as it is long in a large program. */
const functionData = once(() => {
  /** @type {EmbeddedFunctions} */
  const { list, paths, calls } = embedded("function-list");
  return { functions: list.map((own, id) => new Func(own, id, paths)), calls };
});

/** Of functions in one file, those that hold the line, hottest first. @type {(functions: Func[], line: number) => Func[]} */
function functionsAt(functions, line) {
  const before = functions.filter((own) => own.line <= line);
  const start = before.reduce((last, own) => Math.max(last, own.line), 0);
  return before.filter((own) => own.line === start).sort((a, b) => b.total - a.total);
}

/** The function that `functionLink` named. A name alone will do. @type {(address: string) => Func | undefined} */
function findFunction(address) {
  const named = functionData().functions.filter(({ name }) => address === name || address.startsWith(`${name}@`));
  /** @param {Func} own */
  const wanted = (own) => parsePlace(address.slice(own.name.length + 1));
  const inFile = named.filter((own) => baseName(own.path ?? "") === wanted(own).path);
  if (!inFile.length) return named.sort((a, b) => b.total - a.total)[0];
  return functionsAt(inFile, wanted(inFile[0]).line)[0] ?? inFile[0];
}

/** @param {Func} own */
function statusLabel({ status }) {
  if (!status) return html("span.muted", { title: "Sampled, but no part of the coverage totals" }, "not counted");
  return html("span", { title: EVIDENCE[status].meaning }, glyphOf(status), ` ${EVIDENCE[status].label}`);
}

/** @type {Record<string, (own: Func) => boolean>} */
const FUNCTION_FILTERS = {
  "in scope": ({ status, path }) => Boolean(status || report.files[fileIndexes.get(path)]?.totals),
  covered: ({ status }) => EVIDENCE[status]?.isCovered,
  "not seen": ({ status }) => status === "n",
  ...(hasNotRun && { "not run": ({ status }) => status === "x" }),
  all: () => true,
};

/** Its argument is the name of a filter, or else a text to search for. @returns {View} */
function functionsView() {
  let filter = "in scope";
  const count = html("span.muted.small");
  const search = searchBox("Search functions", () => shown.draw());
  /** @param {Compare<Func>} compare */
  function rows(compare) {
    const found = functionData().functions.filter(FUNCTION_FILTERS[filter]).filter(matcher(search.value));
    count.textContent = `${grouped(found.length)} listed`;
    // Among those without time, the largest come first.
    return found.sort((a, b) => compare(a, b) || (b.lines?.[1] ?? 0) - (a.lines?.[1] ?? 0));
  }
  /** @param {Func} own */
  const lines = ({ lines }) => lines?.[1] > 0 && lines.map(grouped).join(" / ");
  /** @type {Column<Func>[]} */
  const columns = [
    { title: "Function", key: (own) => own.name, cell: nameLabel },
    { title: "Status", width: 7, key: (own) => own.status ?? "", cell: statusLabel },
    { title: "Lines", hint: "Covered, and all", figure: true, width: 7.5, drop: 2, key: (own) => own.lines?.[1] ?? 0, cell: lines },
    ASKED.length > 0 && { ...COMPLEXITY, width: 6.5, drop: 5, key: (own) => own.complexity ?? 0, cell: (own) => own.complexity && grouped(own.complexity) },
    { ...SELF, width: 5, drop: 1, key: (own) => own.self, cell: (own) => own.self > 0 && percent(own.self) },
    { ...TOTAL, width: 5, drop: 3, key: (own) => own.total, cell: (own) => own.total > 0 && percent(own.total) },
    { title: "Where", width: 13, drop: 4, key: placeOrder, cell: placeLabel },
  ];
  function empty() {
    const others = filter === "all" ? 0 : functionData().functions.filter(matcher(search.value)).length;
    if (!others) return noMatch("functions", search.value);
    const button = html("button", { onclick: () => filters.press("all") }, `Show the others (${grouped(others)})`);
    return [`Nothing is listed under “${filter}”. `, button];
  }
  const present = columns.filter(Boolean);
  const shown = table(present, rows, { sorted: present.findIndex(({ title }) => title === TOTAL.title), empty });
  const filters = choice(Object.keys(FUNCTION_FILTERS), (chosen) => {
    filter = chosen;
    shown.draw();
  });
  /** @param {string} argument */
  function show(argument) {
    if (!argument) return;
    const isFilter = Object.hasOwn(FUNCTION_FILTERS, argument);
    search.value = isFilter ? "" : argument;
    filters.press(isFilter ? argument : "all");
  }
  // Links from other views change the filter and the search.
  function bookmark() {
    const [chosen, text] = [filter, search.value];
    return () => {
      if (chosen === filter && text === search.value) return;
      search.value = text;
      filters.press(chosen);
    };
  }
  return { node: card("Functions", html("div.tools", {}, count, filters, search), shown.node), show, bookmark, retime: shown.draw };
}

/** @type {(own: Func) => Child} */
function functionLinks(own) {
  const hasSource = fileIndexes.has(own.path);
  return [
    hasSource && html("a.button", { href: sourceLink(own.path, own.line) }, "Source"),
    hasSource && own.hottest_line && html("a.button", { href: sourceLink(own.path, own.hottest_line) }, "Hottest line"),
  ];
}

/** @type {(title: string, neighbours: Neighbour[], total: number, none: string) => HTMLElement} */
function neighboursCard(title, neighbours, total, none) {
  /** @type {Column<Neighbour>[]} */
  const columns = [
    { title: "Time", hint: "Share of all time that passes through this call", figure: true, width: 8, bar: true,
      cell: ({ share }) => heatBar(share, total) },
    { title: "Function", cell: ({ other }) => nameLabel(other) },
    { title: "Where", width: 11, drop: 1, cell: ({ other }) => placeLabel(other) },
  ];
  return card(title, null, table(columns, () => neighbours, { page: 20, empty: () => none }).node);
}

/** @type {(own: Func) => View} */
function functionView(own) {
  const [{ functions }, calls] = [functionData(), profile.calls()];
  const callers = calls.filter(([, callee]) => callee === own.id).map(([id, , share]) => ({ other: functions[id], share }));
  const callees = calls.filter(([caller]) => caller === own.id).map(([, id, share]) => ({ other: functions[id], share }));
  const isSampled = own.total > 0;
  const tools = html("div.tools", {},
    functionLinks(own), isSampled && html("a.button", { href: functionLink(own, "flame") }, "Flame graph"));
  const head = card(own.short ?? own.name, tools,
    own.short && html("code.muted.whole", {}, own.name),
    facts(
      isSampled ? `${percent(own.self)} of the time in itself, ${percent(own.total)} with what it calls` : "No samples",
      own.status && statusLabel(own),
      own.lines?.[1] > 0 && `${own.lines.map(grouped).join(" / ")} lines covered`,
      own.complexity && `Cyclomatic complexity ${grouped(own.complexity)}`,
      own.path && html("span.muted", {}, `${own.path}${own.line ? `:${own.line}` : ""}`)));
  const neighbours = isSampled
    ? html("div.halves", {},
      neighboursCard("Callers", callers, own.total, "No sampled stack shows a caller."),
      neighboursCard("Callees", callees, own.total, "No sampled stack shows a call to another function."))
    : html("p.muted", {}, "Callers and callees come from sampled stacks, and this function is on none.");
  const keys = { H: () => own.hottest_line && fileIndexes.has(own.path) && navigate(sourceLink(own.path, own.hottest_line)) };
  return { node: html("div.stack", {}, head, neighbours), keys };
}
