// One file's text, with heat, evidence and branches, as rows.

/** The criteria that are not all covered on each line. @param {Annotated["details"]} details */
function gapsByLine(details) {
  const ofUnits = details.flatMap((own) => own.sections).flatMap(({ criterion, units }) =>
    units.filter(([, , isCovered]) => !isCovered).map(([line]) => ({ line, criterion })));
  const ofTables = details.flatMap((own) => own.tables).filter(({ rows }) => rows.some(([isSeen]) => !isSeen))
    .map(({ lines }) => ({ line: lines[0], criterion: "compound" }));
  return Map.groupBy([...ofUnits, ...ofTables], ({ line }) => line);
}

class Listing {
  /** @param {SourceFile} file */
  constructor(file) {
    /** @type {Annotated} */
    const data = embedded(`file-${fileIndexes.get(file.path)}`);
    this.path = file.path;
    this.warning = data.warning;
    this.functions = functionData().functions.filter((own) => own.path === file.path && own.line);
    this.text = data.text?.split("\n") ?? [];
    this.tokens = data.tokens.split(",");
    /** @type {Map<number, string>} */
    this.status = new Map();
    data.lines.forEach((line, at) => this.status.set(line, data.statuses[at]));
    this.wholeHeat = data.heat;
    this.retime();
    this.details = data.details;
    this.gaps = gapsByLine(data.details);
    this.decisions = Map.groupBy(data.decisions, ([line]) => line);
    this.unprovenTime = new Map(data.unproven_time);
    this.tests = new Map(data.tests);
    this.unseen = data.lines.filter((_, at) => isUncovered(data.statuses[at]));
    // A stretch of lines that were not seen ends at covered code, and at the next function.
    const starts = new Set(this.functions.map((own) => own.line));
    this.stretches = data.lines.filter((line, at) => isUncovered(data.statuses[at]) && (!isUncovered(data.statuses[at - 1]) || starts.has(line)));
    // Lines that the text lacks are shown only if something is known of them.
    const beyond = new Set(data.lines.concat(data.heat.map(([line]) => line)).filter((line) => line > this.text.length));
    this.numbers = this.text.map((_, at) => at + 1).concat([...beyond].sort((a, b) => a - b));
  }

  /** Takes the heat from the profile that is shown. */
  retime() {
    const heat = profile.heat(this);
    this.heat = new Map(heat.map(([line, own, total]) => [line, { own, total }]));
    this.hottest = heat[0]?.[0];
    this.mostHeat = heat[0]?.[1];
  }

  // Closures nest, and only starts are known, so a function's hottest line is asked for first.
  /** @param {number} line */
  functionAt(line) {
    const [nearest] = functionsAt(this.functions, line);
    return nearest?.line === line ? nearest : (this.functions.find((own) => own.hottest_line === line) ?? nearest);
  }

  /** @param {number} line */
  row(line) {
    const evidence = EVIDENCE[this.status.get(line)];
    const tests = this.tests.get(line);
    const heat = this.heat.get(line);
    const warmth = heat?.own && `--warmth:${Math.round(10 + 42 * Math.sqrt(heat.own / this.mostHeat))}%`;
    return html("div.line", { class: evidence?.name, "data-line": line },
      html("span.own", { style: warmth || null }, heat?.own > 0 && percent(heat.own)),
      html("span.total", {}, heat && percent(heat.total)),
      html("a.number", { href: sourceLink(this.path, line), tabindex: -1 }, String(line)),
      html("span.mark", { title: evidence && `${evidence.label}: ${tests ? `by ${tests}` : evidence.meaning}` }, evidence?.glyph),
      html("code", {}, this.code(line)),
      this.branches(line),
      this.gap(line),
      this.remark(line));
  }

  // On a line that never ran, a gap would be no news.
  /** @param {number} line */
  gap(line) {
    if (!this.gaps.has(line) || isUncovered(this.status.get(line))) return null;
    const titles = new Set(this.gaps.get(line).map(({ criterion }) => TITLES[criterion]));
    return html("span.decision.gap", { title: `Not all covered: ${[...titles].join(", ")}` }, "gap");
  }

  // Why a line with time is not seen, or which outcomes of a covered line are missing.
  /** @param {number} line */
  remark(line) {
    const decisions = isUncovered(this.status.get(line)) ? [] : (this.decisions.get(line) ?? []);
    const missing = decisions.flatMap(([, , words], at) => (words ? [decisions.length > 1 ? `test ${at + 1} ${words}` : words] : []));
    const cause = this.unprovenTime.get(line);
    const words = cause ? `not seen: ${cause}` : missing.join("; ");
    return words ? html("span.muted", { title: words }, `  ${words}`) : null;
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
    return (decisions.length > 6 ? [decisions.flat()] : decisions).map((ways) => {
      const taken = ways.filter((way) => EVIDENCE[way].isCovered).length;
      const title = `${taken} of ${ways.length} branch outcomes covered`;
      return html("span.decision", { title }, ways.length > 8 ? `${taken}/${ways.length}` : ways.map(glyphOf));
    });
  }
}
