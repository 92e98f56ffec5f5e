"use strict";

/**
 * @typedef {object} Frame
 * @property {SVGSVGElement} node
 * @property {number} x In percent of the whole graph, as is `width`.
 * @property {number} y
 * @property {number} width
 * @property {string} title
 * @property {string} name In lower case, for searching.
 * @property {string} label
 * @property {number} first Its index. Its descendants follow, up to `last`.
 * @property {number} [last]
 * @property {Frame} [parent]
 * @property {Frame[]} children
 */

/**
 * Makes a flame graph zoom, by pointer and by keyboard. `say` shows a line of status.
 * Call `draw` once the graph is in the page.
 * @param {SVGSVGElement} graph
 * @param {(text: string) => void} say
 */
function flameGraph(graph, say) {
  /** @type {Frame[]} */
  const path = [];
  const frames = Array.from(graph.querySelectorAll("svg"), (node, index) => {
    const [x, y, width] = ["x", "y", "width"].map((name) => parseFloat(node.getAttribute(name)));
    while (path.length && path.at(-1).y >= y) path.pop();
    const title = node.firstChild.textContent;
    const name = title.slice(0, title.lastIndexOf(" (")).toLowerCase();
    const label = node.lastChild.textContent;
    /** @type {Frame} */
    const frame = { node, x, y, width, title, name, label, first: index, parent: path.at(-1), children: [] };
    frame.parent?.children.push(frame);
    path.push(frame);
    for (const open of path) open.last = index;
    return frame;
  });
  /** @type {Map<Node, Frame>} */
  const byNode = new Map(frames.map((frame) => [frame.node, frame]));
  /** @type {(outer: Frame, inner: Frame) => boolean} */
  const holds = (outer, inner) => outer.first <= inner.first && inner.first <= outer.last;
  let zoomed = frames[0];
  let chosen = frames[0];

  // Outer namespaces go first, as the end of a name tells most.
  /** @type {(label: string, pixels: number) => string} */
  function fitted(label, pixels) {
    if (pixels < 24) return "";
    if (label.length * 6.5 < pixels) return label;
    const tails = Array.from(label.matchAll(/::(?=\w[^>]*(<|$))/g), ({ index }) => label.slice(index + 2));
    return tails.find((tail) => tail.length * 6.5 < pixels) ?? tails.at(-1) ?? label;
  }

  /** @param {Frame} [target] */
  function zoom(target) {
    if (!target) return;
    zoomed = target;
    const pixels = graph.width.baseVal.value / 100;
    for (const frame of frames) {
      const inside = holds(target, frame);
      const outer = !inside && holds(frame, target);
      frame.node.style.display = inside || outer ? "" : "none";
      if (!inside && !outer) continue;
      const width = outer ? 100 : (100 * frame.width) / target.width;
      frame.node.setAttribute("x", `${outer ? 0 : (100 * (frame.x - target.x)) / target.width}%`);
      frame.node.setAttribute("width", `${width}%`);
      frame.node.classList.toggle("outer", outer);
      frame.node.lastChild.textContent = fitted(frame.label, width * pixels);
    }
  }

  /** @param {Frame} [frame] */
  function choose(frame) {
    if (!frame) return;
    if (!holds(zoomed, frame) && !holds(frame, zoomed)) zoom(frame.parent);
    chosen.node.classList.remove("chosen");
    chosen = frame;
    chosen.node.classList.add("chosen");
    say(frame.title);
  }

  /** @param {string} text */
  function search(text) {
    let [share, countedTo] = [0, -1];
    for (const frame of frames) {
      const match = text !== "" && frame.name.includes(text.toLowerCase());
      frame.node.classList.toggle("match", match);
      if (match && frame.first > countedTo) [share, countedTo] = [share + frame.width, frame.last];
    }
    say(text ? `${share.toFixed(1)}% of the time is in or under "${text}"` : "");
  }

  /** @param {number} step */
  const sibling = (step) => chosen.parent?.children[chosen.parent.children.indexOf(chosen) + step];
  /** @type {Record<string, () => void>} */
  const keys = {
    ArrowUp: () => choose(chosen.parent),
    ArrowDown: () => choose(chosen.children.toSorted((a, b) => b.width - a.width)[0]),
    ArrowLeft: () => choose(sibling(-1)),
    ArrowRight: () => choose(sibling(1)),
    Enter: () => zoom(chosen),
    Escape: () => zoom(frames[0]),
  };
  graph.addEventListener("keydown", (event) => {
    if (!chosen || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
    chosen.node.querySelector("rect").scrollIntoView({ block: "nearest" });
  });
  /** @param {Event} event */
  const frameAt = ({ target }) => byNode.get(/** @type {Node} */ (target).parentNode);
  graph.addEventListener("click", (event) => {
    zoom(frameAt(event));
    choose(frameAt(event));
  });
  graph.addEventListener("mouseover", (event) => {
    if (frameAt(event)) say(frameAt(event).title);
  });
  const draw = () => graph.isConnected && zoom(zoomed);
  addEventListener("resize", draw);
  chosen?.node.classList.add("chosen");
  return { draw, search, reset: keys.Escape };
}
