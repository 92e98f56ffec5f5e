// The panel beside a listing: what `--criteria` found on the marked line, or in its function.

/** Sentences quote the source between backticks. @type {(text: string) => Child} */
const quoted = (text) => text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));

/** @type {(isCovered: boolean, labels?: string[]) => HTMLElement} */
const coveredMark = (isCovered, labels = ["not seen", "covered"]) =>
  fill(glyphOf(isCovered ? "o" : "n"), { role: "img", title: labels[Number(isCovered)], "aria-label": labels[Number(isCovered)] }, []);

/** @type {(table: TruthTable, lineLink: (line: number) => Child) => HTMLElement} */
function truthTable({ lines, name, conditions, rows, note }, lineLink) {
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const shown = conditions.map(([, matters]) => coveredMark(matters, ["never shown to matter", "shown to matter"]));
  return html("section.truth", {},
    html("h3", {}, lineLink(lines[0]), html("span", {}, "Truth table of ", quoted(name))),
    note && html("p.muted", {}, quoted(note)),
    html("div.table", {}, html("table", {},
      html("thead", {}, row("th", ["seen", ...conditions.map(([condition]) => quoted(condition)), "outcome"])),
      html("tbody", {}, rows.map(([isSeen, cells]) => fill(row("td", [coveredMark(isSeen), ...cells]), { class: !isSeen && "muted" }, []))),
      html("tfoot", {}, row("td", ["matters", ...shown, ""])))));
}

class DetailsPanel {
  /** The marked line, or 0. */
  line = 0;
  /** @type {Func | undefined} */
  function;
  content = html("div.findings.small");
  heading = html("strong");
  scopes = choice(["line", "function"], (scope) => {
    this.scope = scope;
    if (this.listing) this.draw();
  });
  node = html("aside.details", { "aria-label": "Criteria" }, html("div.card-head", {}, this.heading, this.scopes), this.content);

  /** @param {Listing} listing */
  constructor(listing) {
    this.listing = listing;
    this.draw();
  }

  /** @param {number} line @param {Func | undefined} own */
  follow(line, own) {
    const before = this.subject();
    [this.line, this.function] = [line, own];
    if (this.subject() !== before) this.draw();
  }

  /** A line or a function. Without a marked line, it is the function in view. */
  subject() {
    return (this.scope === "line" && this.line) || this.function;
  }

  switchScope() {
    this.scopes.press(this.scope === "line" ? "function" : "line");
  }

  draw() {
    const isOfLine = this.subject() === this.line;
    this.heading.textContent = isOfLine ? `Line ${this.line}` : (this.function?.short ?? this.function?.name ?? "Criteria");
    refill(this.content, isOfLine ? this.ofLine(this.line) : this.ofFunction(this.function));
    this.content.scrollTop = 0;
  }

  /** A def-use pair is on both of its lines, and a function's paths are on its first. @param {number} line */
  ofLine(line) {
    const { details } = this.listing;
    const tables = details.flatMap((own) => own.tables).filter((table) => table.lines.includes(line));
    const sections = details.flatMap((own) => own.sections)
      .map((section) => ({ ...section, units: section.units.filter(([own, other]) => own === line || other === line) }))
      .filter((section) => section.units.length);
    if (tables.length || sections.length) return [tables.map((table) => truthTable(table, () => null)), sections.map((own) => this.section(own, false))];
    return html("p.muted", {}, "The criteria count nothing on this line. ",
      html("button", { onclick: () => this.switchScope(), title: "c" }, "Show the function"));
  }

  /** @param {Func} [own] */
  ofFunction(own) {
    const details = this.listing.details.find((it) => it.function === own?.id);
    if (!details) return html("p.muted", {}, own ? "The criteria were not measured in this function." : "Click a line.");
    return [
      html("p", { title: COMPLEXITY.hint }, `Cyclomatic complexity ${own.complexity}`),
      details.tables.map((table) => truthTable(table, (line) => this.lineLink(line))),
      details.sections.map((section) => this.section(section, true)),
    ];
  }

  /** @type {(section: Section, isOfFunction: boolean) => HTMLElement} */
  section({ criterion, covered, total, units, left_out }, isOfFunction) {
    /** @param {Section["units"][number]} unit */
    const item = ([line, other, isCovered, text]) =>
      html("li", {}, coveredMark(isCovered), isOfFunction && other !== null && this.lineLink(line), html("span", {}, quoted(text)));
    return html("section", {},
      html("h3", {}, TITLES[criterion], isOfFunction && html("span.muted", {}, `${grouped(covered)} / ${grouped(total)}`)),
      html("ul", {}, units.map(item)),
      left_out > 0 && html("p.muted", {}, quoted(`And ${grouped(left_out)} more. \`sampcov report --function\` lists every gap.`)));
  }

  /** @param {number} line */
  lineLink(line) {
    return html("a", { href: sourceLink(this.listing.path, line), title: `Line ${line}` }, String(line));
  }
}
