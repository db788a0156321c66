// The types of charts.js, kept here because every report carries a copy of that file.
// `Chart` and its parts must match src/report/figures/chart.rs.

interface Chart {
  kind: "lines" | "points" | "bars" | "intervals" | "spans";
  x: Axis;
  y: Axis;
  log: boolean;
  rows: string[];
  short_rows: string[][];
  marks: Mark[];
  traces: Trace[];
  /** Not in the JSON: kept from the first drawing. */
  data?: uPlot.AlignedData;
}

interface Axis {
  name: string;
  unit: string;
}

interface Trace {
  name: string;
  colour: string;
  dashes: number[] | null;
  dots: boolean;
  points: Point[];
}

interface Point {
  x: number;
  y: number;
  range?: Pair;
  label?: string;
  named?: true;
  after_gap?: true;
  tip: string;
  /** Not in the JSON: the ends of a bar's part, set by `align`. */
  base?: number;
  top?: number;
}

type Mark = [x: number, name: string];
type Pair = [number, number];
type Ranges = Record<"x" | "y", Pair>;
/** The room that a text takes on the canvas. */
type Span = [from: number, to: number, y: number];

/** A chart on the page. */
interface Mounted {
  holder: HTMLElement;
  chart: Chart;
  plot?: uPlot;
}
