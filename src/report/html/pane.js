// The scrolling pane of a listing. Rows are drawn in chunks, as they come into view.

const LINE_HEIGHT = 20;
const CHUNK = 200;
// Up to this many lines are all drawn at once, so that the browser's own search and printing work.
const SMALL_FILE = 3000;

function listingLegend() {
  return html("div.line.legend", {},
    html("span.own", { title: SELF.hint }, "self"), html("span.total", { title: TOTAL.hint }, "total"),
    html("span.number", {}, "line"), html("span.mark"),
    Object.entries(EVIDENCE).map(([status, { label, meaning }]) => html("span.entry", { title: meaning }, glyphOf(status), ` ${label}`)),
    html("span.entry", {}, html("span.decision", {}, glyphOf("o"), glyphOf("n")), " outcomes of a branch"));
}

class Pane {
  /** The line that is marked, or 0. */
  current = 0;

  /** @param {Listing} listing */
  constructor(listing) {
    this.listing = listing;
    this.numbers = listing.numbers;
    this.chunks = Array.from({ length: Math.ceil(this.numbers.length / CHUNK) }, (_, at) =>
      html("div", { style: `height:${Math.min(this.numbers.length - at * CHUNK, CHUNK) * LINE_HEIGHT}px` }));
    this.node = html("div.listing", { tabindex: 0, role: "region", "aria-label": "Source" },
      html("div", {}, listingLegend(), this.chunks));
    /** @type {IntersectionObserverCallback} */
    const drawVisible = (entries) => {
      for (const { isIntersecting, target } of entries) {
        if (isIntersecting) this.draw(this.chunks.indexOf(/** @type {HTMLElement} */ (target)));
      }
    };
    const observer = new IntersectionObserver(drawVisible, { root: this.node, rootMargin: "1000px" });
    this.chunks.forEach((chunk, at) => (this.numbers.length <= SMALL_FILE ? this.draw(at) : observer.observe(chunk)));
  }

  /** @param {number} at The index of a chunk. */
  draw(at) {
    const chunk = this.chunks[at];
    if (!chunk.firstChild) chunk.append(...this.numbers.slice(at * CHUNK, (at + 1) * CHUNK).map((line) => this.listing.row(line)));
    return chunk;
  }

  /** Draws anew the rows that have been drawn. */
  redraw() {
    this.chunks.forEach((chunk, at) => {
      if (!chunk.firstChild) return;
      chunk.replaceChildren();
      this.draw(at);
    });
    this.mark(this.current);
  }

  /** Marks the line, or none for 0. @param {number} line */
  mark(line) {
    const at = this.numbers.indexOf(line);
    this.current = line;
    this.node.querySelector(".current")?.classList.remove("current");
    if (at >= 0) this.draw(Math.floor(at / CHUNK)).children[at % CHUNK].classList.add("current");
  }

  /** Whether the line is in view, with room for some more below. @type {(line: number, linesBelow?: number) => boolean} */
  shows(line, linesBelow = 0) {
    const offset = this.numbers.indexOf(line) * LINE_HEIGHT - this.node.scrollTop;
    return offset >= 0 && offset <= this.node.clientHeight - (2 + linesBelow) * LINE_HEIGHT;
  }

  /** @param {number} line */
  reveal(line) {
    const above = Math.round(this.node.clientHeight / 3 / LINE_HEIGHT);
    if (!this.shows(line, 2)) this.node.scrollTop = (this.numbers.indexOf(line) - above) * LINE_HEIGHT;
  }

  /** Where the reader is: the marked line, or once that is out of view, just above the first line in view. */
  position() {
    if (this.shows(this.current)) return this.current;
    return (this.numbers[Math.ceil(this.node.scrollTop / LINE_HEIGHT)] ?? 1) - 0.5;
  }

  bookmark() {
    const [{ scrollLeft, scrollTop }, line] = [this.node, this.current];
    return () => {
      this.mark(line);
      this.node.scrollTo(scrollLeft, scrollTop);
    };
  }
}
