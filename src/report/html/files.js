// The tree of directories and files, with coverage summed at each level.

const FILE_KINDS = /** @type {const} */ (["lines", "branches", "functions"]);
const PARTS = /** @type {const} */ (["total", "observed", "inferred", "not_run"]);
const noCounts = () => ({ total: 0, observed: 0, inferred: 0, not_run: 0 });

function fileTree() {
  /** @type {(name: string) => GrowingEntry} */
  const entry = (name) => ({
    name, children: new Map(), open: true, self: 0, lines: noCounts(), branches: noCounts(), functions: noCounts(),
  });
  const root = entry("");
  for (const file of report.files) {
    let node = root;
    for (const name of file.path.split(/(?<=\/)/)) {
      if (!node.children.has(name)) node.children.set(name, entry(name));
      node = node.children.get(name);
      node.self += file.self;
      for (const kind of file.totals ? FILE_KINDS : []) {
        for (const part of PARTS) node[kind][part] += file.totals[kind][part];
      }
    }
    Object.assign(node, { file }, file.totals);
  }
  // A directory that holds nothing but a directory shares its row.
  /** @type {(node: GrowingEntry) => FileRow} */
  const joined = (node) => {
    const children = [...node.children.values()].map(joined);
    const [only] = children;
    if (children.length === 1 && !only.file) return { ...only, name: node.name + only.name };
    // Directories that are there only for their time start closed, or they would bury the code in scope.
    return { ...node, children, open: node.lines.total > 0 || !report.totals.lines.total };
  };
  return [...root.children.values()].map(joined);
}

function filesView() {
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

  /** @type {(title: string, count: (lines: Counts) => number) => Column<FileRow>} */
  const uncovered = (title, count) => ({
    title, figure: true, width: 6, drop: 5,
    key: (node) => count(node.lines),
    cell: (node) => node.lines.total > 0 && grouped(count(node.lines)),
  });
  /** @param {FileRow} node */
  const lines = (node) => node.lines.total
    ? html("span.meter", {}, html("span", {}, percent(coveredShare(node.lines))), coverageBar(node.lines))
    : html("span.muted", { title: "Shown for its time, but not in scope" }, "not counted");
  /** @type {(title: string, kind: (typeof FILE_KINDS)[number], drop?: number) => Column<FileRow>} */
  const counted = (title, kind, drop) => ({
    title, figure: true, width: 8.5, drop,
    key: (node) => coveredShare(node[kind]),
    cell: (node) => node[kind].total > 0 && fraction(node[kind]),
  });
  const shown = table([
    { title: "File", key: (node) => node.name, cell: name },
    { ...counted("Covered", "lines"), width: 10, bar: true, cell: lines },
    { ...counted("Lines", "lines", 3), key: (node) => node.lines.total },
    uncovered("Not seen", notSeen),
    ...(hasNotRun ? [uncovered("Not run", (counts) => counts.not_run)] : []),
    counted("Branches", "branches", 1),
    counted("Functions", "functions", 2),
    { title: "Time", figure: true, width: 8, bar: true, drop: 4, key: (node) => node.self, cell: (node) => node.self > 0 && heatBar(node.self) },
  ], (compare) => rows(roots, 0, compare), { sorted: 0, page: 1000, empty: () => noMatch("files", search.value) });
  return { node: card("Files", html("div.tools", {}, search), shown.node) };
}
