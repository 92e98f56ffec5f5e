// The selected stretch of time. It stands in the address's query, which every link in the page keeps.

const { timeline } = report;
const binCount = timeline?.cpu.length ?? 0;
/** The part of a bin by which a time in the address may be off, as it is rounded. */
const ROUNDING = 0.01;

/** @param {number} bin */
const startOf = (bin) => timeline.from + bin * timeline.step;

/** As `--from` and `--to` take it. @param {Stretch} stretch */
const stretchText = (stretch) => stretch.map((bin) => `${+Math.min(startOf(bin), timeline.to).toFixed(2)} s`).join(" to ");

/** What the address asks for, widened to whole bins. @returns {{ stretch?: Stretch, problem?: string }} */
function periodInAddress() {
  const query = new URLSearchParams(location.search);
  if (!query.has("from") && !query.has("to")) return {};
  if (!timeline) return { problem: "This report has no timeline, so all of it is shown." };
  /** @type {(name: string, otherwise: number) => number} */
  const bin = (name, otherwise) => (query.has(name) ? (Number(query.get(name)) - timeline.from) / timeline.step : otherwise);
  const first = Math.max(Math.floor(bin("from", 0) + ROUNDING), 0);
  const end = Math.min(Math.ceil(bin("to", binCount) - ROUNDING), binCount);
  if (first < end) return { stretch: [first, end] };
  return { problem: `The address names no period within ${stretchText([0, binCount])}, so all of that is shown.` };
}

/** The present address with another stretch, or with none. @param {Stretch} [stretch] */
function addressWith(stretch) {
  const address = new URL(location.href);
  ["from", "to"].forEach((name, at) =>
    stretch ? address.searchParams.set(name, String(+startOf(stretch[at]).toFixed(3))) : address.searchParams.delete(name));
  return address.href;
}
