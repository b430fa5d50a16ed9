// Charts as SVG. Each is drawn again when its width or the shared zoom changes.

const zoom = {
  range: null,
  events: new EventTarget(),
  set(range) {
    this.range = range;
    this.events.dispatchEvent(new Event("change"));
  },
  watch(listener) {
    this.events.addEventListener("change", listener);
  },
};

const tip = el("div", { class: "tip", hidden: "" });
const key = (color, style = "") => el("span", { class: `key ${style}`, style: `color: ${color}` });

function showTip(event, title, rows) {
  const lines = rows.map(([mark, name, value]) => el("div", {}, mark, name, el("b", {}, value)));
  tip.replaceChildren(el("div", { class: "remark" }, title), ...lines);
  tip.hidden = false;
  const right = event.clientX + 14;
  tip.style.left = `${right + tip.offsetWidth > innerWidth ? Math.max(0, event.clientX - 14 - tip.offsetWidth) : right}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight))}px`;
}

// The index of the last of some ascending numbers that is at most `value`, or -1.
function lastAtMost(numbers, value) {
  let [low, high] = [-1, numbers.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (numbers[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}

// The frame that all charts share: an x axis, a cursor, and a drag that zooms.
// `spec.draw(plot)` gives the marks, and `spec.describe(x, plot)` the title and rows of the tip.
function frame(spec) {
  const svg = shape("svg", { height: spec.height, role: "img", "aria-label": visible(spec.label) });
  const zooms = spec.axis === "time" || spec.axis === "session";
  let plot, cursor, brush, dragged = null;

  function draw() {
    const width = svg.getBoundingClientRect().width;
    if (!width) return;
    const [low, high] = (zooms && zoom.range) || widened(spec.extent, spec.axis);
    plot = { low, high, left: 48, right: width - 12, top: 8, bottom: spec.height - (spec.xLabel ? 36 : 20) };
    plot.x = (value) => plot.left + ((value - low) / (high - low)) * (plot.right - plot.left);
    cursor = shape("line", { class: "cursor", y1: plot.top, y2: plot.bottom, visibility: "hidden" });
    brush = shape("rect", { class: "brush", y: plot.top, height: plot.bottom - plot.top, width: 0 });
    const ticks = spec.ticks ?? axisTicks(spec.axis, low, high, Math.max(2, (plot.right - plot.left) / 56));
    const label = (x, y, text) => shape("text", { x, y, "text-anchor": "middle" }, text);
    svg.replaceChildren(...spec.draw(plot), ...ticks.map(([at, text]) => label(plot.x(at), plot.bottom + 15, text)));
    svg.append(label((plot.left + plot.right) / 2, spec.height - 4, spec.xLabel), cursor, brush);
  }

  const pixelOf = (event) => Math.max(plot.left, Math.min(plot.right, event.clientX - svg.getBoundingClientRect().left));
  const valueAt = (pixel) => plot.low + ((pixel - plot.left) / (plot.right - plot.left)) * (plot.high - plot.low);

  fill(svg, {
    pointerdown(event) {
      if (!zooms || event.button) return;
      dragged = pixelOf(event);
      svg.setPointerCapture(event.pointerId);
    },
    pointermove(event) {
      const pixel = pixelOf(event);
      fill(cursor, { x1: pixel, x2: pixel, visibility: "visible" }, []);
      if (dragged !== null) fill(brush, { x: Math.min(pixel, dragged), width: Math.abs(pixel - dragged) }, []);
      showTip(event, ...spec.describe(valueAt(pixel), plot));
    },
    pointerup(event) {
      const ends = [dragged, pixelOf(event)].sort((a, b) => a - b);
      const [low, high] = ends.map(valueAt);
      brush.setAttribute("width", 0);
      if (dragged !== null && ends[1] - ends[0] > 4 && high - low >= 1) zoom.set([low, high]);
      dragged = null;
    },
    pointerleave() {
      tip.hidden = true;
      cursor.setAttribute("visibility", "hidden");
    },
    dblclick: () => zoom.set(null),
  }, []);
  new ResizeObserver(draw).observe(svg);
  if (zooms) zoom.watch(draw);
  return svg;
}

// A little room after the last point, or a step there would not be seen.
function widened([low, high], axis) {
  if (axis === "category") return [low, high];
  return [low, high + (high > low ? (high - low) / 60 : axis === "time" ? 1000 : 1)];
}

function placeText(axis, x, name = "") {
  if (axis === "time") return `${dateTime(x)} UTC`;
  return axis === "session" ? `session ${Math.round(x)}` : `${name} ${decimal.format(x)}`.trim();
}

function chart(block) {
  const category = block.axis === "category";
  const xs = category ? block.x.map((_, index) => index) : block.x;
  let floor = xs.map(() => 0);
  const series = block.series.map((one, index) => {
    const below = floor;
    const tops = one.style === "area" ? (floor = below.map((base, i) => base + (one.values[i] ?? 0))) : one.values;
    return { ...one, below, tops, color: colorOf(one.color ?? index) };
  });
  const format = UNITS[block.unit];
  const svg = frame({
    ...block,
    label: block.title || series.map((one) => one.name).join(", "),
    xLabel: block.x_label,
    extent: category ? [-0.5, xs.length - 0.5] : [xs[0] ?? 0, xs.at(-1) ?? 0],
    ticks: category ? block.x.map((name, index) => [index, name]) : null,
    draw: (plot) => drawSeries(plot, block, xs, series),
    describe(x) {
      const index = Math.max(0, lastAtMost(xs, category ? x + 0.5 : x));
      const shown = series.filter((one) => one.values[index] || (one.values[index] === 0 && series.length < 5));
      const rows = shown.map((one) => [key(one.color, one.style), one.name, format(one.values[index])]);
      return [category ? block.x[index] : placeText(block.axis, block.axis === "time" ? x : xs[index], block.x_label), rows];
    },
  });
  const legend = series.map((one) => el("span", {}, key(one.color, one.style), one.name));
  return el("figure", { class: "chart" }, el("figcaption", {}, block.title && el("h3", {}, block.title), legend), svg);
}

function drawSeries(plot, block, xs, series) {
  const first = Math.max(0, lastAtMost(xs, plot.low));
  const shown = xs.slice(first, lastAtMost(xs, plot.high) + (block.steps ? 1 : 2)).map((_, i) => first + i);
  const most = Math.max(0, ...series.map((one) => shown.reduce((high, i) => Math.max(high, one.tops[i] ?? 0), 0))) || 1;
  const whole = block.unit !== "seconds" && series.every((one) => shown.every((i) => Number.isInteger(one.tops[i] ?? 0)));
  const step = Math.max(roundStep(most / 4, block.unit), whole ? 1 : 0);
  const ceiling = Math.ceil(most / step) * step;
  const y = (value) => (plot.bottom - (value / ceiling) * (plot.bottom - plot.top)).toFixed(1);
  const x = (value) => Math.max(plot.left, Math.min(plot.right, plot.x(value))).toFixed(1);
  const points = (values) =>
    shown.filter((i) => values[i] !== null).flatMap((i) => {
      const here = `${x(xs[i])},${y(values[i])}`;
      return block.steps ? [here, `${x(xs[i + 1] ?? plot.high)},${y(values[i])}`] : [here];
    });
  const rules = multiples(step, 0, ceiling * 1.001).flatMap((value) => [
    shape("line", { class: "rule", x1: plot.left, x2: plot.right, y1: y(value), y2: y(value) }),
    shape("text", { x: plot.left - 7, y: y(value), dy: 4, "text-anchor": "end" }, UNITS[block.unit](value)),
  ]);
  const bars = series.filter((one) => one.style === "bar");
  const marks = series.flatMap((one) => {
    if (one.style === "area") {
      const outline = [...points(one.tops), ...points(one.below).reverse()].join(" ");
      return shape("polygon", { points: outline, fill: one.color, opacity: 0.78 });
    }
    if (one.style !== "bar") {
      const dashes = one.style === "dashed" ? "5 3" : "none";
      const pen = { fill: "none", stroke: one.color, "stroke-width": 1.7, "stroke-dasharray": dashes };
      return shape("polyline", { points: points(one.tops).join(" "), ...pen });
    }
    const width = Math.min(56, (0.8 * (plot.x(1) - plot.x(0))) / bars.length);
    return shown.map((i) => {
      const [left, top] = [plot.x(i) + (bars.indexOf(one) - bars.length / 2) * width, y(one.tops[i] ?? 0)];
      return shape("rect", { x: left, y: top, width: Math.max(1, width - 2), height: plot.bottom - top, fill: one.color });
    });
  });
  return [...rules, ...marks];
}

// A row of marks for each lane: `{ name, color, xs }`, with ascending xs. A taller mark stands for more events.
function timeline(label, axis, extent, lanes) {
  const [laneHeight, binWidth] = [32, 4];
  const binSize = (plot) => (binWidth * (plot.high - plot.low)) / (plot.right - plot.left);
  const within = (lane, low, high) => lastAtMost(lane.xs, high - 1e-3) - lastAtMost(lane.xs, low - 1e-3);

  function drawLane(plot, lane, row) {
    const size = binSize(plot);
    const starts = Array.from({ length: Math.ceil((plot.high - plot.low) / size) }, (_, i) => plot.low + i * size);
    const counts = starts.map((start) => within(lane, start, start + size));
    const [base, most] = [plot.top + (row + 1) * laneHeight, Math.max(2, ...counts)];
    const bar = (count, i) => (count ? `M${plot.left + i * binWidth + 1.5},${base}v-${7 + (15 * (count - 1)) / (most - 1)}` : "");
    return [
      shape("rect", { class: "band", x: plot.left, y: base - laneHeight + 3, width: plot.right - plot.left, height: laneHeight - 3 }),
      shape("text", { class: "lane", x: plot.left + 6, y: base - 17 }, `${lane.name} (${decimal.format(lane.xs.length)})`),
      shape("path", { class: "marks", d: counts.map(bar).join(""), stroke: lane.color, "stroke-width": 3 }),
    ];
  }

  const svg = frame({
    label, axis, extent, height: lanes.length * laneHeight + 28,
    draw: (plot) => lanes.flatMap((lane, row) => drawLane(plot, lane, row)),
    describe(x, plot) {
      const near = lanes.map((lane) => [key(lane.color), lane.name, within(lane, x - binSize(plot), x + binSize(plot))]);
      return [placeText(axis, x), near.filter((row) => row[2])];
    },
  });
  return el("figure", { class: "chart" }, svg);
}
