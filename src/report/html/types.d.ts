// Types for checking the scripts. This file is no part of the page.

// The data that mod.rs and listing.rs embed, as far as the scripts read it.

type Kind = "lines" | "blocks" | "branches" | "functions";
type Totals = Record<Kind, Counts>;
type Grouping = "function" | "line" | "block";

interface Counts {
  total: number;
  observed: number;
  inferred: number;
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
  outlook: string;
  legend: string;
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
  decisions: [line: number, outcomes: string][];
  functions: [line: number, name: string, status: string][];
  heat: [line: number, own: number, total: number][];
}

// What the scripts pass to each other.

type Child = Node | string | false | null | undefined | Child[];
type Keys = Record<string, () => void>;
type Compare<Row> = (a: Row, b: Row) => number;
type Listener = (event: KeyboardEvent & { target: HTMLInputElement }) => void;
type Attributes = Record<string, string | number | boolean | null | undefined | Listener>;

interface Column<Row> {
  title: string;
  cell: (row: Row) => Child;
  key?: ((row: Row) => string | number) | null;
  figure?: boolean;
  /** In rem. */
  width?: number;
}

interface Table {
  node: HTMLElement;
  draw: () => void;
}

interface View {
  node: HTMLElement;
  keys?: Keys;
  show?: (line: number) => void;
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
