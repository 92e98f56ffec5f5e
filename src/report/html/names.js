// How functions and places are shown, linked to and searched for.

const shortNames = new Map(report.short_names);

/** @param {string} text */
const escaped = (text) => encodeURIComponent(text).replaceAll("%2F", "/").replaceAll("%3A", ":");

/** @type {(path: string, line?: number) => string} */
const sourceLink = (path, line) => `#source/${escaped(path)}${line ? `:${line}` : ""}`;

/** As in "parse.c:88", or "libc.so.6". @param {Place} place */
const placeText = ({ path, line }) => `${baseName(path ?? "")}${line ? `:${line}` : ""}`;

/** Sorts by file, then by line. @param {Place} place */
const placeOrder = ({ path, line }) => `${baseName(path ?? "")} ${String(line ?? 0).padStart(10)}`;

// The place tells functions of one name apart. It may be any line of the function.
/** @type {(named: Named, view?: "function" | "flame") => string} */
const functionLink = (named, view = "function") => `#${view}/${escaped(named.name)}@${escaped(placeText(named))}`;

/** @type {(text: string) => Place} */
function parsePlace(text) {
  const [, path, line] = text.match(/^(.*?)(?::(\d+))?(?::\d+)?$/s);
  return { path, line: Number(line) || null };
}

/** The file of that path, or else those whose paths end so. @param {string} path */
function filesAt(path) {
  if (fileIndexes.has(path)) return [report.files[fileIndexes.get(path)]];
  return report.files.filter((file) => file.path.endsWith(`/${path}`));
}

/** A link to the source, if the page has it. @param {Place} place */
function placeLabel(place) {
  const { path, line } = place;
  const link = fileIndexes.has(path) ? html("a", { href: sourceLink(path, line) }) : html("span.muted");
  return fill(link, { title: path }, [html("span.cut-start", {}, html("bdi", {}, placeText(place)))]);
}

// Where a function's own name starts: after the last `::` outside brackets. A closure has no name
// but that of its function.
/** @param {string} name */
function ownNameStart(name) {
  let [start, depth] = [0, 0];
  for (const { 0: mark, index } of name.matchAll(/->|[<>()]|::(?!\{|<|operator\(\))/g)) {
    if (mark === "<" || mark === "(") depth += 1;
    else if (mark === ">" || mark === ")") depth -= 1;
    else if (mark === "::" && depth === 0) start = index + 2;
  }
  return start;
}

/** A link to the function. Where room is short its namespaces are cut, never its own name. @param {Named} named */
function nameLabel(named) {
  const text = named.short ?? named.name;
  const start = ownNameStart(text);
  return html("a.name", { href: functionLink(named), title: named.name },
    start > 0 && html("span.cut-start", {}, html("bdi", {}, text.slice(0, start))),
    html("code", {}, text.slice(start)));
}

/**
 * Tests a name and a place against what was typed. Only what a table shows can match, so directories
 * count only once the text has a slash.
 * @type {(typed: string) => (named: Partial<Named>) => boolean}
 */
function matcher(typed) {
  const text = typed.trim().toLowerCase();
  if (!text) return () => true;
  return ({ name = "", short = name, path, line }) => {
    const place = text.includes("/") ? `${path ?? ""}:${line ?? ""}` : placeText({ path, line });
    return `${short}\n${place}`.toLowerCase().includes(text) || name.toLowerCase().startsWith(text);
  };
}

/** Why a search found nothing, with links to the line if it names one. @type {(what: string, typed: string) => Child} */
function noMatch(what, typed) {
  if (!typed.trim()) return `There are no ${what}.`;
  const { path, line } = parsePlace(typed.trim());
  const links = filesAt(path).map((file) =>
    [" ", html("a", { href: sourceLink(file.path, line) }, `Open ${file.path}${line ? `:${line}` : ""}`)]);
  const hint = !typed.includes("/") && " To search directories, add a slash.";
  return [`No ${what} match “${typed.trim()}”.`, links.length ? links : hint];
}
