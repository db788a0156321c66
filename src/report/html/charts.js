// Draws each `.chart` with uPlot from the JSON inside it, which is `Chart` of figures/chart.rs.
// Text reaches the page only through a canvas or `textContent`. Types: .ci/js/charts.d.ts.
(() => {
  "use strict";
  const FAMILY = getComputedStyle(document.body).fontFamily;
  // Of `uPlot.join`: a null also covers the x values that other traces have around it.
  const NULL_EXPAND = 2;
  const LOG_SCALE = 3;
  const HEIGHT = 240;
  const ROW_HEIGHT = 28;
  // Half of an A4 page: the print layout does not exist yet when `beforeprint` fires.
  const PRINT_WIDTH = 325;

  /** @param {string} name */
  const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  const font = (scale = 1) => `${12 * scale}px ${FAMILY}`;
  /** @param {number} value */
  const number = value => value.toLocaleString("en-US", { maximumSignificantDigits: 6 });
  /** @param {Chart} chart */
  const isSideways = chart => chart.kind !== "lines" && chart.kind !== "points";
  /** @param {Chart} chart */
  const pointsOf = chart => chart.traces.flatMap(trace => trace.points);

  // uPlot wants one list of x values, and a list of y values for each trace.
  /** @param {Chart} chart */
  function align(chart) {
    if (chart.kind === "bars") {
      const tops = chart.rows.map(() => 0);
      for (const point of pointsOf(chart)) {
        point.base = tops[point.x];
        point.top = tops[point.x] += point.y;
      }
    }
    /** @type {uPlot.AlignedData[]} */
    const columns = chart.traces.map(trace => {
      /** @type {[number[], (number | null)[]]} */
      const [xs, ys] = [[], []];
      for (const point of [...trace.points].sort((a, b) => a.x - b.x)) {
        // Two points may share an x, and a null between two ends a line.
        const last = xs.at(-1) ?? -Infinity;
        const x = Math.max(point.x, last + 1e-6);
        if (point.after_gap && xs.length) { xs.push((x + last) / 2); ys.push(null); }
        xs.push(x);
        ys.push(point.top ?? point.y);
      }
      return [xs, ys];
    });
    return uPlot.join(columns, columns.map(() => [NULL_EXPAND, NULL_EXPAND]));
  }

  /** @type {(chart: Chart) => Ranges} */
  function ranges(chart) {
    const points = pointsOf(chart);
    const xs = points.map(point => point.x);
    const ys = points.flatMap(point => [point.top ?? point.y, ...(point.range ?? [])]);
    /** @type {(values: number[], share: number) => Pair} */
    const around = (values, share) => {
      const [least, most] = [Math.min(...values), Math.max(...values)];
      const margin = (most - least || Math.abs(most) || 1) * share;
      return [least < 0 ? least - margin : Math.max(0, least - margin), most + margin];
    };
    /** @type {typeof around} */
    const fromZero = (values, share) => [0, Math.max(...values) * (1 + share) || 1];
    // One noisy interval must not squeeze the others into a dot. It ends in an arrow instead.
    /** @param {number} y */
    const near = y => Math.min(y, Math.max(100, ...points.map(point => point.y * 1.5)));
    /** @type {Pair} */
    const rows = [-0.5, chart.rows.length - 0.5];
    /** @type {Pair | false} */
    const log = chart.log && [Math.min(...ys) / 1.5, Math.max(...ys) * 1.5];
    return {
      lines: { x: fromZero(xs, 0.03), y: log || fromZero(ys, chart.marks.length ? 0.2 : 0.1) },
      points: { x: around(xs, 0.08), y: around(ys, 0.18) },
      bars: { x: rows, y: fromZero(ys, 0.04) },
      spans: { x: rows, y: fromZero(ys, 0.02) },
      intervals: { x: rows, y: chart.y.unit === "%" ? around([...ys.map(near), -2, 2], 0.08) : log || fromZero(ys, 0.08) },
    }[chart.kind];
  }

  // Round values on a log axis: the finest of these steps that gives no more than `most`.
  /** @type {(min: number, max: number, most: number) => number[]} */
  function logTicks(min, max, most) {
    const first = Math.floor(Math.log10(min));
    const powers = Array.from({ length: Math.ceil(Math.log10(max)) - first }, (_, at) => 10 ** (first + at));
    const choices = [[1, 2, 5], [1, 3], [1]].map(steps =>
      powers.flatMap(power => steps.map(step => step * power)).filter(tick => tick >= min && tick <= max));
    return choices.find(ticks => ticks.length <= most) ?? choices[2].filter((_, at, all) => at % Math.ceil(all.length / most) === 0);
  }

  /** @type {(chart: Chart, width: number) => uPlot.Axis[]} */
  function axes(chart, width) {
    /** @type {(axis: Axis) => uPlot.Axis} */
    const axis = ({ name, unit }) => ({
      label: unit ? `${name} (${unit})` : name,
      labelFont: font(), labelSize: 18, font: font(), stroke: colour("soft"),
      grid: { stroke: colour("grid"), width: 1 }, ticks: { show: false },
      values: (_, ticks) => ticks.map(number),
    });
    const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
    ruler.font = font();
    /** @param {string[]} texts */
    const widest = texts => Math.max(0, ...texts.map(text => ruler.measureText(text).width));
    const below = { side: 2, size: 24, space: 70 };
    /** @type {uPlot.Axis} */
    const left = { side: 3, gap: 9, size: (_, texts) => widest(texts ?? []) + 15 };
    const y = axis(chart.y);
    if (chart.log) {
      const most = isSideways(chart) ? Math.max(3, width / 110) : 8;
      y.label += ", log scale";
      y.splits = (_plot, _axis, min, max) => logTicks(min, max, most);
      y.filter = (_, ticks) => ticks;
    }
    if (!isSideways(chart)) return [{ ...axis(chart.x), ...below }, { ...y, ...left, space: 36 }];
    const names = chart.short_rows.find(names => widest(names) <= width * 0.48) ?? chart.short_rows.at(-1) ?? [];
    const rows = {
      label: undefined, stroke: colour("ink"), grid: { show: false },
      splits: () => chart.rows.map((_, row) => row), values: () => names,
    };
    return [{ ...axis(chart.x), ...left, ...rows }, { ...y, ...below }];
  }

  /** @type {(chart: Chart, trace: Trace) => uPlot.Series} */
  function series(chart, trace) {
    const stroke = colour(trace.colour);
    const dots = { show: trace.dots, size: 8, width: 0, fill: stroke };
    if (chart.kind === "bars") {
      const paths = uPlot.paths.bars?.({ size: [1, 20, 20] });
      return { stroke, fill: stroke, width: 0, paths, points: { show: false } };
    }
    if (chart.kind !== "lines" || !trace.dashes) return { stroke, paths: () => null, points: dots };
    const dash = trace.dashes.map(length => length * uPlot.pxRatio);
    return { stroke, width: trace.dots ? 2 : 1.5, dash, points: dots };
  }

  // In CSS pixels from the plot's corner, or in the canvas's own.
  /** @type {(plot: uPlot, chart: Chart, x: number, y: number, onCanvas: boolean) => Pair} */
  function place(plot, chart, x, y, onCanvas) {
    const [atX, atY] = [plot.valToPos(x, "x", onCanvas), plot.valToPos(y, "y", onCanvas)];
    return isSideways(chart) ? [atY, atX] : [atX, atY];
  }

  // Whiskers, the line of no change, the marks of the stages and the names of points.
  /** @type {(plot: uPlot, chart: Chart) => void} */
  function annotate(plot, chart) {
    const { ctx, bbox } = plot;
    const scale = uPlot.pxRatio;
    const most = /** @type {number} */ (plot.scales.y.max);
    /** @type {(stroke: string, width: number, ...corners: Pair[]) => void} */
    const line = (stroke, width, ...corners) => {
      Object.assign(ctx, { strokeStyle: stroke, lineWidth: width * scale });
      ctx.beginPath();
      corners.forEach(corner => ctx.lineTo(...corner));
      ctx.stroke();
    };
    /** @param {number} x */
    const upright = x => line(colour("neutral"), 1, [x, bbox.top], [x, bbox.top + bbox.height]);
    /** @type {Span[]} */
    const taken = [];
    /** @type {(text: string, x: number, y: number, fill: string) => boolean} */
    const write = (text, x, y, fill) => {
      const width = ctx.measureText(text).width;
      const left = Math.max(bbox.left, Math.min(x, bbox.left + bbox.width - width));
      /** @type {(span: Span) => boolean} */
      const overlaps = ([from, to, at]) => left < to && from < left + width && Math.abs(at - y) < 13 * scale;
      if (taken.some(overlaps)) return false;
      taken.push([left - 4 * scale, left + width + 4 * scale, y]);
      Object.assign(ctx, { fillStyle: fill, strokeStyle: colour("page"), lineWidth: 3 * scale, lineJoin: "round" });
      ctx.strokeText(text, left, y);
      ctx.fillText(text, left, y);
      return true;
    };
    ctx.save();
    ctx.setLineDash([]);
    Object.assign(ctx, { font: font(scale), textAlign: "left", textBaseline: "middle" });
    if (chart.kind === "intervals") upright(plot.valToPos(0, "y", true));
    /** @type {Mark[]} */
    const marks = chart.marks.map(([at, name]) => [plot.valToPos(at, "x", true), name]);
    marks.forEach(([x]) => upright(x));
    marks.reverse().forEach(([x, name]) => write(name, x + 4 * scale, bbox.top + 7 * scale, colour("soft")));
    for (const trace of chart.traces) {
      const stroke = colour(trace.colour);
      /** @param {Point} point */
      const at = (point, y = point.y) => place(plot, chart, point.x, y, true);
      if (chart.kind === "points" && trace.dashes) line(stroke, 2, ...trace.points.map(point => at(point)));
      for (const point of trace.points) {
        const { range } = point;
        if (!range) continue;
        const ends = range.map(end => at(point, Math.min(end, most)));
        if (chart.kind === "spans") {
          // Even the shortest must show.
          line(stroke, 14, ends[0], [Math.max(ends[1][0], ends[0][0] + scale), ends[1][1]]);
          continue;
        }
        const [across, down] = isSideways(chart) ? [0, 4 * scale] : [4 * scale, 0];
        line(stroke, 1.5, ...ends);
        ends.forEach(([x, y], end) => {
          const back = range[end] > most ? 6 * scale : 0;
          line(stroke, 1.5, [x - across - back, y - down], [x, y], [x + across - back, y + down]);
        });
      }
    }
    // A name stands at the nearest place above or below its point where it hides nothing.
    const named = pointsOf(chart).filter(point => point.named).sort((a, b) => b.y - a.y);
    for (const other of named.length ? pointsOf(chart) : []) {
      const [left, top] = place(plot, chart, other.x, other.y, true);
      taken.push([left - 4 * scale, left + 4 * scale, top]);
    }
    for (const point of named) {
      const [x, y] = place(plot, chart, point.x, point.y, true);
      const heights = [-14, 15, -24, 25].map(offset => y + offset * scale).filter(at => at > 6 * scale);
      heights.some(at => write(/** @type {string} */ (point.label), x - 4 * scale, at, colour("ink")));
    }
    ctx.restore();
  }

  /** @type {(plot: uPlot, chart: Chart, tip: HTMLElement) => void} */
  function hover(plot, chart, tip) {
    const { left = NaN, top = NaN } = plot.cursor;
    tip.hidden = !(left >= 0);
    if (tip.hidden) return;
    const candidates = pointsOf(chart).map(point => {
      // Anywhere along a bar is on it.
      const along = Math.min(Math.max(plot.posToVal(left, "y"), point.base ?? NaN), point.top ?? NaN);
      const [x, y] = place(plot, chart, point.x, chart.kind === "bars" ? along : point.y, false);
      return { point, x, y, distance: Math.hypot(x - left, (y - top) * (isSideways(chart) ? 100 : 1)) };
    });
    const { point, x, y } = candidates.reduce((a, b) => (b.distance < a.distance ? b : a));
    tip.textContent = point.tip;
    const centred = plot.over.offsetLeft + x - tip.offsetWidth / 2;
    tip.style.left = `${Math.max(0, Math.min(centred, plot.width - tip.offsetWidth))}px`;
    tip.style.top = `${plot.over.offsetTop + y - tip.offsetHeight - 12}px`;
  }

  /** @type {(holder: HTMLElement, chart: Chart, width: number) => uPlot} */
  function create(holder, chart, width) {
    const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
    const sideways = isSideways(chart);
    const range = (chart.data ??= align(chart)) && ranges(chart);
    // A stack is drawn tallest first, so that each part covers the start of the one before.
    /** @type {<T>(list: T[]) => T[]} */
    const order = list => (chart.kind === "bars" ? [...list].reverse() : list);
    const [xs, ...columns] = chart.data;
    /** @type {uPlot.Options} */
    const options = {
      width,
      height: sideways ? Math.max(chart.rows.length * ROW_HEIGHT, Math.min(chart.rows.length * 42, 168)) + 52 : HEIGHT,
      padding: [8, 16, 0, 0],
      scales: {
        x: { time: false, range: range.x, ...(sideways && { ori: 1, dir: -1 }) },
        y: { range: () => range.y, ...(chart.log && { distr: LOG_SCALE }), ...(sideways && { ori: 0, dir: 1 }) },
      },
      axes: axes(chart, width),
      series: [{}, ...order(chart.traces).map(trace => series(chart, trace))],
      legend: { show: false },
      cursor: { x: false, y: false, points: { show: false }, drag: { x: false, y: false } },
      hooks: { draw: [plot => annotate(plot, chart)], setCursor: [plot => hover(plot, chart, tip)] },
    };
    const plot = new uPlot(options, [xs, ...order(columns)], holder);
    plot.root.append(tip);
    return plot;
  }

  /** @type {Mounted[]} */
  const charts = [...document.querySelectorAll(".chart")].map(holder => ({
    holder: /** @type {HTMLElement} */ (holder),
    chart: JSON.parse(/** @type {Element} */ (holder.firstElementChild).textContent),
  }));
  const root = document.documentElement.classList;

  function drawAll() {
    charts.forEach(each => each.plot?.destroy());
    for (const each of charts) {
      const width = root.contains("printing") ? PRINT_WIDTH * (charts.length > 1 ? 1 : 2) : each.holder.clientWidth;
      each.plot = create(each.holder, each.chart, width);
    }
  }

  /** @param {boolean} printing */
  function setPrinting(printing) {
    root.toggle("printing", printing);
    document.querySelectorAll(".more").forEach(folded => (/** @type {HTMLDetailsElement} */ (folded).open = printing));
    drawAll();
  }

  drawAll();
  new ResizeObserver(() => {
    if (root.contains("printing")) return;
    const stale = charts.some(({ holder, plot }) => plot?.width !== holder.clientWidth);
    if (stale) requestAnimationFrame(drawAll);
  }).observe(document.body);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
})();
