// Types for checking the scripts. This file is no part of the page.

// The data that the Rust files beside this one embed, as far as the scripts read it.

type Kind = "lines" | "blocks" | "branches" | "functions";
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
  totals: Totals;
  scope: string;
  outlook: string;
  not_run: string | null;
  health: string;
  findings: { problem: string; remedy: string }[];
  watches: [sentence: string, details: string[]][];
  threads: Thread[];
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
  heat: [line: number, own: number, total: number][];
}

interface EmbeddedFunctions {
  list: (Omit<Func, "id" | "path" | "self" | "total"> & { path: number | null })[];
  paths: string[];
  calls: [caller: number, callee: number, share: number][];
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

type NamedHotspot = Hotspot & Named;

interface Func extends Named {
  id: number;
  self: number;
  total: number;
  hottest_line?: number | null;
  /** Only if it counts for coverage, as do `lines`. */
  status?: string;
  lines?: [covered: number, total: number];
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
}

interface Route {
  view: View;
  tab?: string;
  argument?: string;
}

/** A file or a directory. Its children are a map while the tree is built, and a list after. */
interface Entry<Children> extends Omit<Totals, "blocks"> {
  name: string;
  children: Children;
  open: boolean;
  self: number;
  file?: SourceFile;
  depth?: number;
  button?: HTMLElement;
}
interface GrowingEntry extends Entry<Map<string, GrowingEntry>> {}
interface FileRow extends Entry<FileRow[]> {}
