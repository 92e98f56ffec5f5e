// The flame graph's view.

/** In pixels. */
const FLAME_ROW = 19;

/** The frames as `flameGraph` takes them. @param {FlameFrame[]} frames */
function flameDrawing(frames) {
  const { functions } = functionData();
  /** @param {FlameFrame} frame */
  function box([id, depth, left, width, samples]) {
    const { name, short, colour } = functions[id] ?? { name: "all", colour: "#d4d7dd" };
    const place = { x: `${100 * left}%`, y: depth * FLAME_ROW, width: `${100 * width}%`, height: FLAME_ROW - 1 };
    return svg("svg", { ...place, "data-function": id },
      svg("title", {}, `${name} (${percent(width)}, ${counted(samples, "sample")})`),
      svg("rect", { width: "100%", height: "100%", fill: colour }),
      svg("text", { x: 4, y: 13 }, short ?? name));
  }
  const height = FLAME_ROW * frames.reduce((rows, [, depth]) => Math.max(rows, depth + 1), 2);
  const graph = svg("svg", { class: "flame", width: "100%", height, tabindex: 0, role: "application", "aria-label": "Flame graph" },
    frames.length ? frames.map(box) : svg("text", { class: "flame-empty", x: 8, y: 24 }, "There are no samples."));
  return /** @type {SVGSVGElement} */ (graph);
}

/** Its argument names a function, whose frames it marks. @returns {View} */
function flameView() {
  const hint = "Callers are above, and width is time. Code in scope is orange, and other code is blue.";
  const invitation = "Click a frame to zoom to it.";
  const status = html("p.muted.status", { "aria-live": "polite" });
  const chosen = html("div.tools.chosen-function");
  const holder = html("div");
  /** @type {ReturnType<typeof flameGraph>} */
  let flame;
  const nextMatch = () => flame.nextMatch();
  const next = html("button", { onclick: nextMatch, title: "n" }, "Next match");
  /** @param {number} [id] */
  const mark = (id) => next.toggleAttribute("disabled", !flame.search(search.value, id));
  const search = searchBox("Highlight functions", () => mark(), nextMatch);

  /** @param {number} [id] */
  function offerLinks(id) {
    const own = functionData().functions[id];
    refill(chosen, own
      ? [nameLabel(own), html("a.button", { href: functionLink(own) }, "Callers and callees"), functionLinks(own)]
      : invitation);
  }
  function retime() {
    const graph = flameDrawing(profile.frames());
    holder.replaceChildren(graph);
    flame = flameGraph(graph, (text) => (status.textContent = text || hint), offerLinks);
    offerLinks();
    mark();
  }
  /** @param {string} argument */
  function show(argument) {
    flame.draw();
    holder.querySelector("svg").focus({ preventScroll: true });
    if (!argument) return;
    const own = findFunction(argument);
    search.value = own.name;
    mark(own.id);
    nextMatch();
  }
  retime();
  addEventListener("resize", () => flame.draw());
  const tools = html("div.tools", {}, html("button", { onclick: () => flame.reset() }, "Reset zoom"), next);
  const node = card("Flame graph", search, html("div.flame-bar", {}, chosen, tools, status), holder);
  return { node, keys: { n: nextMatch }, show, retime };
}
