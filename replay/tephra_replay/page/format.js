// Elements, and numbers and times as text.

// Characters that are invisible, or that turn the text around them, are shown as escapes.
const visible = (text) =>
  String(text).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

// A child that is no element becomes a text node. Nothing in the page is ever parsed as markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(visible(child));
  }
  return element;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const remark = (text) => el("span", { class: "remark" }, text);
const colorOf = (index) => `var(--c${index % 10})`;

const decimal = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const iso = (ms) => new Date(ms).toISOString();
const dateTime = (ms) => iso(ms).slice(0, 19).replace("T", " ");

function duration(seconds) {
  if (seconds < 60) return `${decimal.format(Math.round(seconds * 10) / 10)}s`;
  const sizes = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];
  const first = sizes.findIndex(([size]) => seconds >= size);
  const [[large, name], [small, smallName]] = sizes.slice(first);
  const rest = Math.floor((seconds % large) / small);
  return `${Math.floor(seconds / large)}${name}${rest ? rest + smallName : ""}`;
}

const bytePower = (value) => Math.min(6, Math.floor(Math.log2(Math.max(value, 1)) / 10));

const UNITS = {
  count: (value) => decimal.format(value),
  percent: (value) => `${decimal.format(value)}%`,
  seconds: duration,
  bytes: (value) => {
    const power = bytePower(value);
    return decimal.format(value / 1024 ** power) + ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power];
  },
};

const TIME_STEPS_S = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800];

// The least round number that is at least `rough`.
function roundStep(rough, unit) {
  if (unit === "seconds") return TIME_STEPS_S.find((step) => step >= rough) ?? roundStep(rough / 86400) * 86400;
  const base = unit === "bytes" ? 1024 ** bytePower(rough * 3) : 1;
  const power = 10 ** Math.floor(Math.log10(rough / base));
  return [1, 2, 5, 10].map((factor) => factor * power * base).find((step) => step >= rough);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.max(0, Math.floor(high / step) - first + 1) }, (_, i) => (first + i) * step);
}

// Each tick is its place and its label.
function axisTicks(axis, low, high, most) {
  if (axis === "time") {
    const step = roundStep((high - low) / 1000 / most, "seconds") * 1000;
    const label = (ms) => (ms % 86400000 ? iso(ms).slice(11, step < 60000 ? 19 : 16) : iso(ms).slice(5, 10));
    return multiples(step, low, high).map((ms) => [ms, label(ms)]);
  }
  const step = Math.max(roundStep((high - low) / most), high - low >= 1 ? 1 : 0);
  return multiples(step, low, high).map((value) => [value, decimal.format(value)]);
}
