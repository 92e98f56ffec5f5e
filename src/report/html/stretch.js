// Sums the profile of a stretch of the timeline, by the rules of `analysis/profile`.

/** Browsers get slow beyond this many frames, so the narrowest ones are left out. */
const FRAME_LIMIT = 10_000;
/** @type {Time} */
const NO_TIME = { self: 0, total: 0 };

/** Read when a stretch is first selected. */
const timedSamples = once(() => {
  /** @type {EmbeddedSamples} */
  const data = embedded("timed-samples");
  const { functions } = functionData();
  /** @type {(own: Func) => Spot} */
  const spotOf = ({ name, short, path, line }) => ({ name, short, path, line });
  const ofFunction = functions.map(spotOf);
  const spots = data.spots.map(([id, path, line, address]) => ({ ...ofFunction[id], path: data.paths[path], line, address }));
  // Code that has no line or block is grouped with the rest of its function.
  const frames = data.frames.map((chain) => chain.map(([id, line, block]) =>
    ({ id, function: ofFunction[id], line: spots[line] ?? ofFunction[id], block: spots[block] ?? ofFunction[id] })));
  return { ...data, frames };
});

/** Sums time by key. A key counts once in a stack, however often recursion repeats it. @template Key */
class Sums {
  /** @type {Map<Key, { self: number, total: number, samples: number, counted?: Stack }>} */
  byKey = new Map();

  /** @param {Stack[]} stacks @param {(site: Site, caller?: Site) => Key | undefined} keyOf */
  constructor(stacks, keyOf) {
    for (const stack of stacks) {
      stack.sites.forEach((site, depth) => {
        const key = keyOf(site, stack.sites[depth + 1]);
        if (key !== undefined) this.add(key, stack, depth === 0);
      });
    }
  }

  /** @param {Key} key @param {Stack} stack @param {boolean} isInnermost */
  add(key, stack, isInnermost) {
    let sum = this.byKey.get(key);
    if (!sum) this.byKey.set(key, (sum = { self: 0, total: 0, samples: 0 }));
    if (sum.counted !== stack) sum.total += stack.time;
    sum.counted = stack;
    if (!isInnermost) return;
    sum.self += stack.time;
    sum.samples += stack.samples;
  }

  /** By falling own time, then by falling total time. */
  ranked() {
    return [...this.byKey].sort(([, a], [, b]) => b.self - a.self || b.total - a.total);
  }
}

/** @type {(stretch: Stretch) => Stack[]} */
function stacksIn([first, end]) {
  const { bins, stacks, frames } = timedSamples();
  /** @param {number} index */
  function sitesOf(index) {
    const sites = [];
    for (let distance = -1; distance; index -= distance) {
      sites.push(...frames[stacks[2 * index + 1]]);
      distance = stacks[2 * index];
    }
    return sites;
  }
  /** @type {Map<number, Stack>} */
  const found = new Map();
  for (const bin of bins.slice(first, end)) {
    for (let at = 0, index = 0; at < bin.length; at += 3) {
      index += bin[at];
      if (!found.has(index)) found.set(index, { sites: sitesOf(index), samples: 0, time: 0 });
      found.get(index).samples += bin[at + 1];
      found.get(index).time += bin[at + 2];
    }
  }
  return [...found.values()];
}

/** The widest frames of the flame graph, parents before their children. @type {(stacks: Stack[]) => FlameFrame[]} */
function layOut(stacks) {
  /** @type {CallNode[]} */
  const calls = [];
  /** @type {(site: Site | null, depth: number) => CallNode} */
  const addCall = (site, depth) => calls[calls.push({ site, depth, left: 0, time: 0, samples: 0 }) - 1];
  const root = addCall(null, 0);
  for (const { sites, time, samples } of stacks) {
    for (let call = root, depth = sites.length - 1; ; depth -= 1) {
      call.time += time;
      call.samples += samples;
      if (depth < 0) break;
      const [site, children] = [sites[depth], (call.children ??= new Map())];
      if (!children.has(site.id)) children.set(site.id, addCall(site, call.depth + 1));
      call = children.get(site.id);
    }
  }
  const tooNarrow = Float64Array.from(calls, (call) => call.time).sort().at(-FRAME_LIMIT - 1) ?? 0;
  /** @type {Compare<CallNode>} */
  const byName = ({ site: a }, { site: b }) => Number(a.function.name > b.function.name) - Number(a.function.name < b.function.name);
  /** @type {FlameFrame[]} */
  const frames = [];
  for (const pending = [root]; pending.length; ) {
    const call = pending.pop();
    if (call.time <= tooNarrow) continue;
    frames.push([call.site?.id ?? null, call.depth, call.left / root.time, call.time / root.time, call.samples]);
    const children = [...(call.children?.values() ?? [])].sort(byName);
    children.reduce((left, child) => (child.left = left) + child.time, call.left);
    pending.push(...children.reverse());
  }
  return frames;
}

/** Each part is summed when a view first asks for it. @type {(stretch: Stretch) => Profile & { samples: number }} */
function stretchProfile(stretch) {
  const stacks = stacksIn(stretch);
  const all = stacks.reduce((sum, stack) => sum + stack.time, 0);
  /** @type {(sum: Time) => Time} */
  const shares = ({ self, total }) => ({ self: self / all, total: total / all });
  /** @param {Grouping} grouping */
  const grouping = (grouping) => once(() => new Sums(stacks, (site) => site[grouping]).ranked()
    .map(([spot, sum]) => ({ ...spot, ...shares(sum), self_samples: sum.samples })));
  const hotspots = { function: grouping("function"), line: grouping("line"), block: grouping("block") };
  const linesByPath = once(() => Map.groupBy(hotspots.line().filter((spot) => spot.line), (spot) => spot.path));

  // Two numbers make one key, which is much quicker than a text.
  const count = functionData().functions.length;
  /** @type {(key: number) => [id: number, other: number]} */
  const split = (key) => [key % count, Math.floor(key / count)];
  const times = once(() => {
    const byId = new Map([...new Sums(stacks, (site) => site.id).byKey].map(([id, sum]) => [id, shares(sum)]));
    /** @param {Site} site */
    const isAtHome = (site) => site.line !== site.function && site.line.path === site.function.path;
    for (const [key] of new Sums(stacks, (site) => (isAtHome(site) ? site.id + count * site.line.line : undefined)).ranked()) {
      const [id, line] = split(key);
      byId.get(id).hottest_line ??= line;
    }
    return byId;
  });
  const calls = once(() => {
    const sums = new Sums(stacks, (site, caller) => (caller && caller.id !== site.id ? caller.id + count * site.id : undefined));
    return [...sums.byKey].map(([key, sum]) => /** @type {Call} */ ([...split(key), sum.total / all])).sort((a, b) => b[2] - a[2]);
  });
  return {
    samples: stacks.reduce((sum, stack) => sum + stack.samples, 0),
    hotspots: (kind) => hotspots[kind](),
    timeOf: (own) => times().get(own.id) ?? NO_TIME,
    calls,
    frames: () => layOut(stacks),
    heat: ({ path }) => (linesByPath().get(path) ?? []).map(({ line, self, total }) => [line, self, total]),
    timeIn: ({ path }) => (linesByPath().get(path) ?? []).reduce((sum, spot) => sum + spot.self, 0),
  };
}
