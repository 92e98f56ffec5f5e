// The tree of directories and files, with coverage summed at each level.

/** The basic criteria that are of the source. */
const FILE_KINDS = KINDS.filter((kind) => kind !== "blocks");
const PARTS = /** @type {const} */ (["total", "observed", "inferred", "not_run"]);
const noCounts = () => ({ total: 0, observed: 0, inferred: 0, not_run: 0 });

function fileTree() {
  /** @type {(name: string) => GrowingEntry} */
  const entry = (name) => ({
    name, children: new Map(), open: true, self: 0, totals: Object.fromEntries(Object.keys(report.totals).map((kind) => [kind, noCounts()])),
  });
  const root = entry("");
  for (const file of report.files) {
    let node = root;
    for (const name of file.path.split(/(?<=\/)/)) {
      if (!node.children.has(name)) node.children.set(name, entry(name));
      node = node.children.get(name);
      node.self += profile.timeIn(file);
      for (const [kind, counts] of Object.entries(file.totals ?? {})) {
        for (const part of PARTS) node.totals[kind][part] += counts[part];
      }
    }
    node.file = file;
    Object.assign(node.totals, file.totals);
  }
  // A directory that holds nothing but a directory shares its row.
  /** @type {(node: GrowingEntry) => FileRow} */
  const joined = (node) => {
    const children = [...node.children.values()].map(joined);
    const [only] = children;
    if (children.length === 1 && !only.file) return { ...only, name: node.name + only.name };
    // Directories that are there only for their time start closed, or they would bury the code in scope.
    return { ...node, children, open: node.totals.lines.total > 0 || !report.totals.lines.total };
  };
  return [...root.children.values()].map(joined);
}

/** @type {(kind: Kind) => Column<FileRow>} */
const fractionColumn = (kind) => ({
  title: TITLES[kind], figure: true, width: 8.5,
  key: (node) => coveredShare(node.totals[kind]),
  cell: (node) => node.totals[kind].total > 0 && fraction(node.totals[kind]),
});

/** The columns of the criterion that the table is chiefly about. @type {(kind: Kind) => Column<FileRow>[]} */
function leadingColumns(kind) {
  /** @type {(title: string, count: (counts: Counts) => number) => Column<FileRow>} */
  const uncovered = (title, count) => ({
    title, figure: true, width: 6, drop: 5,
    key: (node) => count(node.totals[kind]),
    cell: (node) => node.totals[kind].total > 0 && grouped(count(node.totals[kind])),
  });
  /** @param {FileRow} node */
  const meter = ({ totals }) => totals[kind].total
    ? html("span.meter", {}, html("span", {}, percent(coveredShare(totals[kind]))), coverageBar(totals[kind]))
    : !totals.lines.total && html("span.muted", { title: "Shown for its time, but not in scope" }, "not counted");
  return [
    { ...fractionColumn(kind), title: "Covered", width: 10, bar: true, cell: meter },
    { ...fractionColumn(kind), title: TITLES[kind] ?? "Lines", drop: 3, key: (node) => node.totals[kind].total },
    uncovered("Not seen", notSeen),
    ...(hasNotRun ? [uncovered("Not run", (counts) => counts.not_run)] : []),
  ];
}

/** It counts lines, or a criterion that was asked for. @type {(kind?: Kind) => View} */
function filesView(kind = "lines") {
  const roots = fileTree();
  const search = searchBox("Search files", () => shown.draw());
  // A line that is searched for is where its file opens.
  const wanted = () => parsePlace(search.value.trim());
  /** @type {(node: FileRow) => boolean} */
  const matches = (node) => (node.file ? matcher(wanted().path)(node.file) : node.children.some(matches));
  /** @type {(nodes: FileRow[], depth: number, compare: Compare<FileRow>) => FileRow[]} */
  const rows = (nodes, depth, compare) =>
    nodes.filter(matches).sort(compare).flatMap((node) => {
      node.depth = depth;
      return [node, ...(node.open || search.value ? rows(node.children, depth + 1, compare) : [])];
    });

  /** @param {FileRow} node */
  function name(node) {
    const style = `--depth:${node.depth}`;
    if (node.file) return html("a.file", { href: sourceLink(node.file.path, wanted().line), style, title: node.file.path }, node.name);
    const toggle = () => {
      node.open = !node.open;
      shown.draw();
      node.button.focus();
    };
    const label = node.name.length > 40 ? `…${node.name.slice(-38).replace(/^[^/]*(?=\/.)/, "")}` : node.name;
    node.button = html("button.folder", { style, title: node.name, "aria-expanded": String(node.open || search.value !== ""), onclick: toggle }, label);
    return node.button;
  }

  const shown = table([
    { title: "File", key: (node) => node.name, cell: name },
    ...leadingColumns(kind),
    ...FILE_KINDS.filter((other) => other !== kind).map((other, at) => ({ ...fractionColumn(other), drop: 1 + at / 2 })),
    { title: "Time", figure: true, width: 8, bar: true, drop: 4, key: (node) => node.self, cell: (node) => node.self > 0 && heatBar(node.self) },
  ], (compare) => rows(roots, 0, compare), { sorted: 0, page: 1000, empty: () => noMatch("files", search.value) });
  const links = ["lines", ...ASKED].map((other) =>
    other === kind ? html("strong", {}, TITLES[other]) : html("a", { href: `#files/${other}` }, TITLES[other]));
  return { node: card("Files", html("div.tools", {}, search), ASKED.length > 0 && html("div.small", {}, facts(...links)), shown.node) };
}
