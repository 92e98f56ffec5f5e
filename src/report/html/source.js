// One file's view: its listing, and the ways to move about in it.

/** Its argument is a line number. @type {(file: SourceFile) => View} */
function sourceView(file) {
  const listing = new Listing(file);
  const pane = new Pane(listing);
  const { numbers, unseen, stretches } = listing;
  const gaps = [...listing.gaps.keys()].sort((a, b) => a - b);
  const panel = listing.details.length > 0 ? new DetailsPanel(listing) : null;
  const notice = html("span.notice", { role: "status" });
  const context = html("span.context");
  const currentFunction = () => listing.functionAt(Math.ceil(pane.position()));
  /** @type {Func} */
  let described;

  function describeFunction() {
    const own = currentFunction();
    panel?.follow(pane.current, own);
    if (own === described) return;
    described = own;
    const figures = [
      own?.total > 0 && `self ${percent(own.self)}, total ${percent(own.total)}`,
      own?.complexity && `complexity ${grouped(own.complexity)}`,
    ].filter(Boolean).join(", ");
    refill(context, own && [html("span.muted", {}, "In"), nameLabel(own), figures && html("span.muted", {}, figures)]);
  }

  /** Goes to the line, or to the next that is listed. @param {number} [line] */
  function go(line) {
    if (line === undefined || !numbers.length) return;
    const listed = numbers.find((number) => number >= line) ?? numbers.at(-1);
    notice.textContent = line > listed ? `There is no line ${grouped(line)}. This is the last.` : "";
    pane.mark(listed);
    pane.reveal(listed);
    describeFunction();
    history.replaceState(history.state, "", sourceLink(file.path, listed));
  }

  /** Like `go`, as a step that Back undoes. @param {number} [line] */
  function jump(line) {
    if (line && line !== pane.current) navigate(sourceLink(file.path, line));
    else go(line);
  }

  /** The first of the lines after the reader's position, or else the very first. @param {number[]} lines */
  function following(lines) {
    const position = pane.position();
    return lines.find((line) => line > position) ?? lines[0];
  }

  /** @param {number[]} lines */
  function preceding(lines) {
    const position = pane.position();
    return lines.findLast((line) => line < position) ?? lines.at(-1);
  }

  /** @param {string} text A line number, a place such as "parse.c:88", or text. */
  function find(text) {
    if (!text) return;
    if (/^\d+$/.test(text)) return go(Number(text));
    const { path, line } = parsePlace(text);
    if (line && filesAt(path).length) return filesAt(path).includes(file) ? go(line) : navigate(sourceLink(path, line));
    const lowered = text.toLowerCase();
    const found = numbers.filter((number) => listing.text[number - 1]?.toLowerCase().includes(lowered));
    go(following(found));
    notice.textContent = found.length
      ? `Match ${grouped(found.indexOf(pane.current) + 1)} of ${grouped(found.length)}`
      : `“${text}” is not in this file.`;
  }

  function hottestOfFunction() {
    const own = currentFunction();
    if (!own) jump(listing.hottest);
    else if (own.hottest_line) jump(own.hottest_line);
    else notice.textContent = "This function has no samples.";
  }

  const keys = {
    H: hottestOfFunction,
    F: () => jump(listing.hottest),
    n: () => go(following(pane.shows(pane.current) ? stretches : unseen)),
    N: () => go(preceding(stretches)),
    j: () => go(following(numbers)),
    k: () => go(preceding(numbers)),
    g: () => go(following(gaps)),
    c: () => panel?.switchScope(),
  };
  const search = searchBox("Find text or line", () => (notice.textContent = ""), () => find(search.value.trim()));
  const toHottest = [
    html("button", { onclick: keys.H, title: "Of this function (H)" }, "Hottest line"),
    html("button", { onclick: keys.F, title: "F" }, "Hottest in file"),
  ];
  const tools = html("div.tools", {},
    toHottest,
    html("button", { onclick: keys.n, disabled: !unseen.length, title: "n" }, hasNotRun ? "Next not covered" : "Next not seen"),
    panel && html("button", { onclick: keys.g, disabled: !gaps.length, title: "g" }, "Next gap"),
    listing.functions.length > 0 && html("a.button", { href: `#functions/${escaped(file.path)}` }, "Functions"),
    search);
  const totals = FILE_KINDS.filter((kind) => file.totals?.[kind].total).map((kind) => `${fraction(file.totals[kind])} ${kind}`);
  const time = html("span");
  function describeTime() {
    time.textContent = `${percent(profile.timeIn(file))} of the time`;
    for (const button of toHottest) button.toggleAttribute("disabled", !listing.hottest);
  }
  describeTime();
  const node = card(baseName(file.path), tools,
    html("div.muted.small", {}, facts(file.path, ...totals, time)),
    listing.warning && html("p.warning", {}, listing.warning),
    html("div.whereabouts.small", {}, context, notice),
    html("div.panes", {}, pane.node, panel?.node));
  node.classList.add("source");
  pane.node.addEventListener("scroll", describeFunction);
  pane.node.addEventListener("click", ({ target }) => {
    const row = /** @type {Element} */ (target).closest("[data-line]");
    if (row && !(target instanceof HTMLAnchorElement)) go(Number(row.getAttribute("data-line")));
  });

  /** @param {string} line */
  function show(line) {
    pane.node.focus({ preventScroll: true });
    // Opened without a line, a file may begin with thousands that have no code.
    const first = Math.min(listing.status.keys().next().value ?? Infinity, listing.hottest ?? Infinity);
    if (line) go(Number(line));
    else if (first < Infinity) pane.reveal(first);
    describeFunction();
  }
  function bookmark() {
    const restore = pane.bookmark();
    return () => {
      restore();
      notice.textContent = "";
      describeFunction();
    };
  }
  function retime() {
    listing.retime();
    pane.redraw();
    describeTime();
    described = null;
  }
  return { node, keys, show, bookmark, retime };
}
