// The strip above the views: CPU use over time, in which a stretch can be selected.

/** In pixels: a shorter drag is a click, and a click this near the spike selects it. */
const SLACK = 5;

/** The functions' CPU use stacked up, with the rest on top. */
function useChart() {
  // The last bin may be too short for a rate of its own.
  /** @type {(micros: number, bin: number) => number} */
  const cpus = (micros, bin) => micros / 1e6 / Math.max(Math.min(timeline.step, timeline.to - startOf(bin)), timeline.step / 2);
  const peak = Math.max(...timeline.cpu.map(cpus));
  /** @type {(levels: number[], series: string, name: string) => Element} */
  function area(levels, series, name) {
    const steps = levels.map((micros, bin) => `V${(1 - cpus(micros, bin) / (peak || 1)).toFixed(3)}h1`);
    return svg("path", { class: series, d: `M0 1${steps.join("")}V1z` }, svg("title", {}, name));
  }
  let levels = timeline.cpu.map(() => 0);
  const layers = timeline.top.map(([own, series], at) =>
    area((levels = levels.map((level, bin) => level + series[bin])), `series-${at}`, own.short ?? own.name));
  const box = { viewBox: `0 0 ${binCount} 1`, preserveAspectRatio: "none" };
  return { peak, node: svg("svg", box, area(timeline.cpu, "series-rest", "other code"), layers.reverse()) };
}

class TimelineStrip {
  node = document.getElementById("timeline");
  /** What the views show. @type {Stretch | undefined} */
  selected;
  /** What is marked: the same, or a selection that is being made. @type {Stretch | undefined} */
  marked;
  /** The bins that a click or a first key selects: a second, unless the run is very short. */
  unit = Math.max(Math.round(Math.min(1 / timeline.step, binCount / 10)), 1);

  /** @param {(stretch?: Stretch) => void} select */
  constructor(select) {
    this.select = select;
    const chart = useChart();
    const label = "Timeline. The arrows move the selection, with Shift they change its length, and Esc clears it.";
    this.band = html("div.band");
    this.plot = html("div.plot", { tabindex: 0, role: "application", "aria-label": label }, chart.node, this.band);
    this.words = html("p.words.small", { role: "status" });
    this.clear = html("button", { onclick: () => select(), title: "a" }, "Show all time");
    /** @type {Stretch | undefined} */
    this.spike = timeline.spike ? [timeline.spike[0], timeline.spike[1]] : undefined;
    if (this.spike) this.plot.append(this.place(html("div.spike"), this.spike));
    const cause = timeline.spike?.[2];
    const toSpike = cause && html("button.to-spike", { onclick: () => select(this.spike), title: "Select the largest spike (s)" },
      `Spike at ${stretchText(this.spike)}: `, html("code", {}, cause.short ?? cause.name));
    const axis = timeTicks(timeline.from, timeline.to).map(([seconds, text]) =>
      html("span", { style: `--at:${(100 * (seconds - timeline.from)) / timeline.step / binCount}%` }, text));
    const entries = timeline.top.map(([own], at) => html("span", {}, html(`span.key.series-${at}`), nameLabel(own)));
    const hint = `peaks at ${Math.round(100 * chart.peak) || "under 1"}% of one CPU. Click or drag to select a stretch.`;
    // What a selection adds stands below the plot, so that the plot never moves under the pointer.
    refill(this.node, html("div.card", {},
      html("div.card-head", {}, html("p", {}, html("strong", {}, "CPU use "), html("span.muted.small", {}, hint)), toSpike),
      this.plot,
      html("div.axis.muted", {}, axis),
      html("div.series.small", {}, entries, html("span", {}, html("span.key.series-rest"), "other code")),
      html("div.card-head", {}, this.words, this.clear)));
    this.followPointer();
    this.followKeys();
  }

  /** @type {(node: HTMLElement, stretch: Stretch) => HTMLElement} */
  place(node, [first, end]) {
    return fill(node, { style: `left:${(100 * first) / binCount}%;width:${(100 * (end - first)) / binCount}%` }, []);
  }

  /** Says what the views now show. @param {Stretch | undefined} stretch @param {number} [samples] */
  show(stretch, samples) {
    this.selected = stretch;
    this.mark(stretch);
    this.clear.hidden = !stretch;
    this.node.classList.toggle("narrowed", Boolean(stretch));
    const sentences = stretch && [
      `Hotspots, source and flame graph are of ${stretchText(stretch)} only: ${counted(samples, "sample")}.`,
      "Coverage, threads and health are not narrowed.",
      timedSamples().is_thinned && "Small shares are rough, as the recording kept the time of only some samples.",
    ];
    this.words.textContent = sentences?.filter(Boolean).join(" ") ?? "";
  }

  /** @param {Stretch} [stretch] */
  mark(stretch) {
    this.marked = stretch;
    this.band.hidden = !stretch;
    if (stretch) this.place(this.band, stretch).dataset.period = stretchText(stretch);
  }

  /** A stretch of that length from that bin, moved to fit. @type {(first: number, length: number) => Stretch} */
  fitted(first, length) {
    const start = Math.max(Math.min(first, binCount - length), 0);
    return [start, start + length];
  }

  followPointer() {
    /** @param {number} x */
    const binAt = (x) => {
      const { left, width } = this.plot.getBoundingClientRect();
      return this.fitted(Math.floor((binCount * (x - left)) / width), 1)[0];
    };
    /** @type {(from: number, to: number) => Stretch} */
    const between = (from, to) => {
      if (Math.abs(to - from) >= SLACK) return [binAt(Math.min(from, to)), binAt(Math.max(from, to)) + 1];
      const isAtSpike = this.spike && binAt(from + SLACK) >= this.spike[0] && binAt(from - SLACK) < this.spike[1];
      return isAtSpike ? this.spike : this.fitted(binAt(from) - (binAt(from) % this.unit), this.unit);
    };
    this.plot.onpointerdown = ({ button, clientX: from, pointerId }) => {
      if (button !== 0) return;
      this.plot.setPointerCapture(pointerId);
      this.plot.onpointermove = ({ clientX }) => this.mark(between(from, clientX));
      this.plot.onpointerup = ({ clientX }) => this.select(between(from, clientX));
    };
    this.plot.onlostpointercapture = () => {
      this.plot.onpointermove = this.plot.onpointerup = null;
      this.mark(this.selected);
    };
  }

  // A key that is held moves only the mark. The views follow when it is let go.
  followKeys() {
    this.plot.onkeydown = (event) => {
      if (event.key === "Escape") return this.select();
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!direction || event.altKey || event.metaKey) return;
      event.preventDefault();
      const [first, end] = this.marked ?? [];
      if (!this.marked) this.mark(this.fitted(direction > 0 ? 0 : binCount, this.unit));
      else if (event.shiftKey) this.mark([first, Math.min(Math.max(end + direction, first + 1), binCount)]);
      else this.mark(this.fitted(first + direction * (end - first), end - first));
    };
    this.plot.onkeyup = () => this.marked !== this.selected && this.select(this.marked);
  }

  /** @returns {Keys} */
  keys() {
    const focus = () => {
      this.node.classList.add("wanted");
      this.plot.focus();
    };
    return { p: focus, s: () => this.spike && this.select(this.spike), a: () => this.select() };
  }
}
