// Starts the graph in an SVG file of its own.
/** @type {SVGSVGElement} */
const graph = document.querySelector(".flame");
const statusLine = document.querySelector(".flame-status");
const hint = statusLine.textContent;
const flame = flameGraph(graph, (text) => (statusLine.textContent = text || hint));
graph.addEventListener("mouseleave", () => (statusLine.textContent = hint));
document.addEventListener("keydown", (event) => {
  if (event.key === "n") flame.nextMatch();
  if (event.key !== "/") return;
  event.preventDefault();
  flame.search(prompt("Highlight the functions whose name holds:") ?? "");
});
addEventListener("resize", flame.draw);
flame.draw();
graph.focus({ preventScroll: true });
