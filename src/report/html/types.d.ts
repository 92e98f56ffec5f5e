// Types for checking the scripts. This file is no part of the page.

// The data that the Rust files beside this one embed, as far as the scripts read it.

/** The name of a criterion. */
type Kind = string;
type Totals = Record<Kind, Counts>;
type Grouping = "function" | "line" | "block";

interface Counts {
  total: number;
  observed: number;
  inferred: number;
  not_run: number;
  estimate?: { value: number; low: number; high: number } | null;
}

interface Hotspot {
  function: string;
  module: string | null;
  file: string | null;
  line: number | null;
  address?: string;
  self: number;
  total: number;
  self_samples: number;
}

interface Thread {
  name: string;
  tid: number;
  share: number;
}

interface SourceFile {
  path: string;
  totals: Totals | null;
  self: number;
}

interface Overview {
  title: string;
  subtitle: string;
  runs: number;
  run: { started: string | null; seconds: number; history: { seconds: number; totals: Totals }[] } | null;
  caveats: string[];
  criteria: { name: Kind; title: string; is_basic: boolean }[];
  totals: Totals;
  scope: string;
  outlook: string;
  not_run: string | null;
  health: string;
  findings: { problem: string; remedy: string }[];
  watches: [sentence: string, details: string[]][];
  threads: Thread[];
  timeline: Timeline | null;
  hotspots: Record<Grouping, Hotspot[]>;
  short_names: [name: string, short: string][];
  files: SourceFile[];
}

interface Annotated {
  warning: string | null;
  text: string | null;
  tokens: string;
  lines: number[];
  statuses: string;
  decisions: [line: number, outcomes: string, missing: string | null][];
  tests: [line: number, names: string][];
  unproven_time: [line: number, cause: string][];
  heat: Heat[];
  details: { function: number; tables: TruthTable[]; sections: Section[] }[];
}

type Heat = [line: number, own: number, total: number];
type Call = [caller: number, callee: number, share: number];
type FlameFrame = [id: number | null, depth: number, left: number, width: number, samples: number];

interface TruthTable {
  lines: number[];
  name: string;
  conditions: [name: string, matters: boolean][];
  rows: [isSeen: boolean, cells: string[]][];
  note: string | null;
}

interface Section {
  criterion: Kind;
  covered: number;
  total: number;
  units: [line: number, other: number | null, isCovered: boolean, text: string][];
  left_out: number;
}

interface Timeline {
  from: number;
  to: number;
  step: number;
  cpu: number[];
  top: [own: Named, series: number[]][];
  spike: [first: number, end: number, cause: Named] | null;
}

interface EmbeddedSamples {
  bins: number[][];
  stacks: number[];
  frames: [id: number, line: number | null, block: number | null][][];
  spots: [id: number, path: number, line: number | null, address: string | null][];
  paths: string[];
  is_thinned: boolean;
}

interface EmbeddedFunction extends Partial<Time> {
  name: string;
  short?: string;
  path: number | null;
  line: number | null;
  /** Only if it was sampled. */
  colour?: string;
  /** Only if it counts for coverage, as do `lines`. */
  status?: string;
  lines?: [covered: number, total: number];
  complexity?: number;
}

interface EmbeddedFunctions {
  list: EmbeddedFunction[];
  paths: string[];
  calls: Call[];
}

// What the scripts pass to each other.

type Child = Node | string | false | null | undefined | Child[];
type Keys = Record<string, () => void>;
type Compare<Row> = (a: Row, b: Row) => number;
type Listener = (event: KeyboardEvent & { target: HTMLInputElement }) => void;
type Attributes = Record<string, string | number | boolean | null | undefined | Listener>;

/** A source file and a line, or a module. */
interface Place {
  path?: string | null;
  line?: number | null;
}

interface Named extends Place {
  name: string;
  /** Only if the name is long. */
  short?: string;
}

/** A function, line or block. */
interface Spot extends Named {
  address?: string | null;
}

interface Time {
  self: number;
  total: number;
  hottest_line?: number | null;
}

type NamedHotspot = Spot & Time & { self_samples: number };

/** Shares are of its own time. Lists have the most time first, and frames have parents first. */
interface Profile {
  hotspots: (grouping: Grouping) => NamedHotspot[];
  timeOf: (own: Func) => Time;
  calls: () => Call[];
  frames: () => FlameFrame[];
  heat: (listing: Listing) => Heat[];
  timeIn: (file: SourceFile) => number;
}

/** Bins of the timeline. */
type Stretch = [first: number, end: number];

/** One function's part in a frame. */
interface Site extends Record<Grouping, Spot> {
  id: number;
}

interface Stack {
  /** Innermost first. */
  sites: Site[];
  samples: number;
  /** In microseconds. */
  time: number;
}

/** A function, reached along one path from the root, which has no site. */
interface CallNode {
  site: Site | null;
  depth: number;
  left: number;
  time: number;
  samples: number;
  children?: Map<number, CallNode>;
}

interface Neighbour {
  other: Func;
  share: number;
}

interface Evidence {
  /** Its class in the style sheet. */
  name: string;
  glyph: string;
  label: string;
  meaning: string;
  isCovered: boolean;
}

interface Column<Row> {
  title: string;
  hint?: string;
  cell: (row: Row) => Child;
  key?: ((row: Row) => string | number) | null;
  figure?: boolean;
  /** In rem. */
  width?: number;
  /** It has a bar, which a narrow table leaves out. */
  bar?: boolean;
  /** If set, the column goes when room is short, the lowest number first. */
  drop?: number | null;
}

interface Table {
  node: HTMLElement;
  draw: () => void;
}

interface View {
  node: HTMLElement;
  keys?: Keys;
  /** Called once it is in the page, with what follows its name in the address. */
  show?: (argument: string) => void;
  /** Gives a function that returns to the reader's present place. */
  bookmark?: () => () => void;
  /** Draws it for another profile. A view without this is built anew. */
  retime?: () => void;
}

interface Route {
  view: View;
  tab?: string;
  argument?: string;
}

/** A file or a directory. Its children are a map while the tree is built, and a list after. */
interface Entry<Children> {
  name: string;
  totals: Totals;
  children: Children;
  open: boolean;
  self: number;
  file?: SourceFile;
  depth?: number;
  button?: HTMLElement;
}
interface GrowingEntry extends Entry<Map<string, GrowingEntry>> {}
interface FileRow extends Entry<FileRow[]> {}
