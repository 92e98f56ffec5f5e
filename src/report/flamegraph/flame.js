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
 * @property {number} functionId The same in all frames of one function. The root has none.
 * @property {number} first Its index. Its descendants follow, up to `last`.
 * @property {number} [last]
 * @property {Frame} [parent]
 * @property {Frame[]} children
 */

/**
 * Makes a flame graph zoom, by pointer and by keyboard. `say` shows a line of status, and
 * `onChoose` hears the function of each frame that is chosen. Call `draw` once the graph is in the page,
 * and whenever its width changes.
 * @param {SVGSVGElement} graph
 * @param {(text: string) => void} say
 * @param {(functionId: number) => void} [onChoose]
 */
function flameGraph(graph, say, onChoose) {
  /** @type {Frame[]} */
  const path = [];
  const frames = Array.from(graph.querySelectorAll("svg"), (node, index) => {
    const [x, y, width] = ["x", "y", "width"].map((name) => parseFloat(node.getAttribute(name)));
    while (path.length && path.at(-1).y >= y) path.pop();
    const title = node.firstChild.textContent;
    const name = title.slice(0, title.lastIndexOf(" (")).toLowerCase();
    const label = node.lastChild.textContent;
    const functionId = Number(node.dataset.function);
    /** @type {Frame} */
    const frame = { node, x, y, width, title, name, label, functionId, first: index, parent: path.at(-1), children: [] };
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
  /** The outermost frames that were searched for, widest first. @type {Frame[]} */
  let matches = [];
  let visited = -1;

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
    onChoose?.(frame.functionId);
  }

  /**
   * Marks the frames whose name holds the text, or only those of one function. Says if there are any.
   * @param {string} text
   * @param {number} [functionId]
   */
  function search(text, functionId) {
    /** @param {Frame} frame */
    const isMatch = (frame) =>
      functionId === undefined ? text !== "" && frame.name.includes(text.toLowerCase()) : frame.functionId === functionId;
    [matches, visited] = [[], -1];
    for (const frame of frames) {
      const isMarked = frame.node.classList.toggle("match", isMatch(frame));
      if (isMarked && !(matches.length && holds(matches.at(-1), frame))) matches.push(frame);
    }
    matches.sort((a, b) => b.width - a.width);
    const share = matches.reduce((sum, frame) => sum + frame.width, 0);
    const found = `${share < 0.05 ? "<0.1" : share.toFixed(1)}% of the time is in or under “${text}”`;
    const none = functionId === undefined ? `No frame matches “${text}”.` : `The frames of “${text}” are too narrow to be drawn.`;
    say(text && (matches.length ? found : none));
    return matches.length > 0;
  }

  // Zooms in, as a match may be under a pixel wide.
  function nextMatch() {
    if (!matches.length) return;
    visited = (visited + 1) % matches.length;
    zoom(matches[visited]);
    choose(matches[visited]);
    say(`Match ${visited + 1} of ${matches.length}: ${chosen.title}`);
    revealChosen();
  }

  const revealChosen = () => chosen.node.querySelector("rect").scrollIntoView({ block: "nearest" });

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
    revealChosen();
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
  chosen?.node.classList.add("chosen");
  return { draw, search, nextMatch, reset: keys.Escape };
}
