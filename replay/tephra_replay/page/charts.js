// Charts, drawn by Plotly. It reads some texts as markup, so the legend and the tooltip are elements of our own, and
// the few texts that it gets are escaped.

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

const MARGIN = { l: 48, r: 12, t: 8, b: 22 };
const tip = el("div", { class: "tip", hidden: "" });
const unzoom = el("button", { class: "unzoom", hidden: "", click: () => zoom.set(null) }, "Reset zoom");
const key = (color, style = "") => el("span", { class: `key ${style}`, style: `color: ${color}` });
const escaped = (text) => visible(text).replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);
const resolved = (color) => getComputedStyle(document.documentElement).getPropertyValue(color.slice(4, -1)).trim();

const drawCharts = () => document.querySelectorAll(".plot").forEach((plot) => plot.draw());
const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => (target.isConnected ? target.draw() : release(target))));
zoom.watch(() => ((unzoom.hidden = !zoom.range), drawCharts()));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);

function release(plot) {
  resizes.unobserve(plot);
  globalThis.Plotly?.purge(plot);
}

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

// Plotly takes a number for a local time, and a text with no zone as it is.
const toPlotly = (axis, x) => (axis === "time" ? iso(x).slice(0, -1) : x);
const fromPlotly = (axis, x) => (axis === "time" ? Date.parse(`${x.replace(" ", "T")}${x.length > 10 ? "" : "T00:00"}Z`) : x);

function layoutOf(spec, view, zooms, own) {
  const lines = { gridcolor: resolved("var(--rule)"), zeroline: false, automargin: false };
  return {
    ...own,
    width: view.width,
    height: spec.height,
    margin: { ...MARGIN, b: MARGIN.b + (spec.xLabel ? 16 : 0) },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: resolved("var(--soft)") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: false,
    dragmode: zooms && !matchMedia("(pointer: coarse)").matches && "zoom",
    xaxis: {
      ...lines, showgrid: false, fixedrange: !zooms, tickangle: 0, ticklabelstandoff: 3, nticks: Math.max(3, Math.floor(view.width / 70)),
      type: spec.axis === "time" ? "date" : "linear",
      range: [view.low, view.high].map((x) => toPlotly(spec.axis, x)),
      title: { text: escaped(spec.xLabel ?? ""), standoff: 4, font: { size: 11 } },
      ...(spec.axis === "time" && { tickformatstops: TIME_FORMATS }),
      ...(spec.axis === "session" && view.high - view.low < 8 && { dtick: 1 }),
      ...own.xaxis,
    },
    yaxis: { ...lines, fixedrange: true, nticks: 5, ticklabelstandoff: 5, ...own.yaxis },
  };
}

const TIME_FORMATS = [
  { dtickrange: [null, 999], value: "%H:%M:%S.%L" },
  { dtickrange: [999, 59999], value: "%H:%M:%S" },
  { dtickrange: [59999, 43199999], value: "%H:%M" },
  { dtickrange: [43199999, 86399999], value: "%m-%d %H:%M" },
  { dtickrange: [86399999, null], value: "%m-%d" },
];

// The frame that all charts share: an x axis, a tooltip, and a drag that zooms them all. A click sends the event `pick`.
// `spec.draw(view)` gives Plotly's traces and layout, and `spec.describe(x, view)` the title and rows of the tooltip.
function frame(spec) {
  const zooms = spec.axis === "time" || spec.axis === "session";
  const plot = el("div", { class: "plot", style: `height: ${spec.height}px`, role: "img", "aria-label": visible(spec.label) });
  let view, pressed;

  function valueAt(event) {
    const part = (event.clientX - plot.getBoundingClientRect().left - MARGIN.l) / (view.width - MARGIN.l - MARGIN.r);
    return view.low + Math.max(0, Math.min(1, part)) * (view.high - view.low);
  }

  function onZoom(change) {
    const ends = [0, 1].map((end) => change[`xaxis.range[${end}]`]);
    if (ends[0] !== undefined && ends[1] !== undefined) zoom.set(ends.map((x) => fromPlotly(spec.axis, x)));
  }

  plot.draw = () => {
    if (!globalThis.Plotly || !plot.clientWidth) return;
    const isFirst = !view;
    const [low, high] = (zooms && zoom.range) || widened(spec.extent, spec.axis);
    view = { low, high, width: plot.clientWidth };
    const { traces, ...own } = spec.draw(view);
    const settings = { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };
    Plotly.react(plot, traces, layoutOf(spec, view, zooms, own), settings);
    if (isFirst) plot.on("plotly_relayout", onZoom);
  };
  resizes.observe(plot);
  return fill(plot, {
    pointermove: (event) => view && showTip(event, ...spec.describe(valueAt(event), view)),
    pointerleave: () => (tip.hidden = true),
    pointerdown: (event) => (pressed = event),
    click(event) {
      if (!view || spec.axis !== "time" || pressed?.pointerType !== "mouse" || Math.abs(event.clientX - pressed.clientX) > 3) return;
      pressed = null;
      plot.dispatchEvent(new CustomEvent("pick", { bubbles: true, detail: Math.min(valueAt(event), spec.extent[1]) }));
    },
  }, []);
}

// Adds a little space after the last point, so that a step at that point is visible.
function widened([low, high], axis) {
  if (axis === "category") return [low, high];
  return [low, high + (high > low ? (high - low) / 60 : axis === "time" ? 1000 : 1)];
}

function placeText(axis, x, name = "") {
  if (axis === "time") return `${dateTime(x)} UTC`;
  return axis === "session" ? `session ${Math.round(x)}` : `${name} ${decimal.format(x)}`.trim();
}

// What the numbers on the y axis are divided by, and what follows them.
function scaleOf(unit, most) {
  if (unit === "bytes") return [1024 ** bytePower(most / 2), BYTE_SUFFIXES[bytePower(most / 2)]];
  if (unit === "seconds") return TIME_UNITS.find(([size]) => most >= 3 * size) ?? TIME_UNITS.at(-1);
  return [1, unit === "percent" ? "%" : ""];
}

function chart(block) {
  const category = block.axis === "category";
  const xs = category ? block.x.map((_, index) => index) : block.x;
  let floor = xs.map(() => 0);
  const series = block.series.map((one, index) => {
    const tops = one.style === "area" ? (floor = floor.map((base, i) => base + (one.values[i] ?? 0))) : one.values;
    return { ...one, tops, color: colorOf(one.color ?? index) };
  });
  const plot = frame({
    ...block,
    label: block.title || series.map((one) => one.name).join(", "),
    xLabel: block.x_label,
    extent: category ? [-0.5, xs.length - 0.5] : [xs[0] ?? 0, xs.at(-1) ?? 0],
    draw: (view) => drawSeries(view, block, xs, series),
    describe(x) {
      const index = Math.max(0, lastAtMost(xs, category ? x + 0.5 : x));
      const shown = series.filter((one) => one.values[index] || (one.values[index] === 0 && series.length < 4));
      const rows = shown.map((one) => [key(one.color, one.style), one.name, UNITS[block.unit](one.values[index])]);
      return [category ? block.x[index] : placeText(block.axis, block.axis === "time" ? x : xs[index], block.x_label), rows];
    },
  });
  const legend = series.map((one) => el("span", {}, key(one.color, one.style), one.name));
  return el("figure", { class: "chart" }, el("figcaption", {}, block.title && el("h3", {}, block.title), legend), plot);
}

function drawSeries(view, block, xs, series) {
  const [first, last] = [Math.max(0, lastAtMost(xs, view.low)), lastAtMost(xs, view.high)];
  const most = Math.max(0, ...series.flatMap((one) => one.tops.slice(first, last + 1))) || 1;
  const [size, suffix] = scaleOf(block.unit, most);
  const reachesEdge = block.steps && block.axis !== "category" && view.high > xs.at(-1); // the last value is drawn up to the edge
  const x = [...xs, ...(reachesEdge ? [view.high] : [])].map((value) => toPlotly(block.axis, value));
  const traces = series.map((one) => {
    const y = [...one.values, ...(reachesEdge ? one.values.slice(-1) : [])].map((value) => (value === null ? null : value / size));
    const [color, shape] = [resolved(one.color), block.steps ? "hv" : "linear"];
    if (one.style === "bar") return { type: "bar", x, y, marker: { color } };
    if (one.style === "area") return { x, y, mode: "lines", stackgroup: "all", fillcolor: `${color}c8`, line: { shape, width: 0 } };
    return { x, y, mode: "lines", line: { color, shape, width: 1.7, dash: one.style === "dashed" ? "5px,3px" : "solid" } };
  });
  const isFewWholes = block.unit === "count" && most < 4 && series.every((one) => one.values.every((value) => !(value % 1)));
  return {
    traces: [...traces.filter((trace) => trace.stackgroup), ...traces.filter((trace) => !trace.stackgroup)],
    bargap: Math.max(0.2, 1 - (56 * series.length * xs.length) / view.width),
    xaxis: block.axis === "category" && { tickvals: xs, ticktext: block.x.map(escaped) },
    yaxis: { range: [0, (1.06 * most) / size], ticksuffix: suffix, ...(isFewWholes && { dtick: 1 }) },
  };
}

// A row of marks for each lane: `{ name, color, xs }`, with ascending xs. A taller mark stands for more events.
function timeline(label, axis, extent, lanes) {
  const [laneHeight, binWidth] = [32, 4];
  const binSize = (view) => (binWidth * (view.high - view.low)) / (view.width - MARGIN.l - MARGIN.r);
  const within = (lane, low, high) => lastAtMost(lane.xs, high - 1e-3) - lastAtMost(lane.xs, low - 1e-3);
  const baseOf = (row) => lanes.length - row - 1;

  function marks(view, lane, row) {
    const size = binSize(view);
    const starts = Array.from({ length: Math.ceil((view.high - view.low) / size) }, (_, i) => view.low + i * size);
    const bins = starts.map((start) => [start, within(lane, start, start + size)]).filter(([, count]) => count);
    const most = Math.max(2, ...bins.map(([, count]) => count));
    return {
      type: "bar", base: baseOf(row), width: 0.75 * size, offset: 0, marker: { color: resolved(lane.color) },
      x: bins.map(([start]) => toPlotly(axis, start)),
      y: bins.map(([, count]) => 0.22 + (0.47 * (count - 1)) / (most - 1)),
    };
  }

  const band = (_, row) => (
    { type: "rect", layer: "below", xref: "paper", x0: 0, x1: 1, y0: baseOf(row), y1: baseOf(row) + 0.9, fillcolor: resolved("var(--wash)"), line: { width: 0 } }
  );
  const name = (lane, row) => ({
    text: escaped(`${lane.name} (${decimal.format(lane.xs.length)})`), font: { color: resolved("var(--ink)") },
    xref: "paper", x: 0, xanchor: "left", xshift: 4, y: baseOf(row) + 0.62, showarrow: false,
  });
  const plot = frame({
    label, axis, extent, height: lanes.length * laneHeight + 30,
    draw: (view) => ({
      traces: lanes.map((lane, row) => marks(view, lane, row)),
      barmode: "overlay", shapes: lanes.map(band), annotations: lanes.map(name),
      yaxis: { range: [0, lanes.length], visible: false },
    }),
    describe(x, view) {
      const near = lanes.map((lane) => [key(lane.color), lane.name, within(lane, x - binSize(view), x + binSize(view))]);
      return [placeText(axis, x), near.filter((row) => row[2])];
    },
  });
  return el("figure", { class: "chart" }, plot);
}
