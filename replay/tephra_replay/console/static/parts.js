// The small parts that the pages share: links, amounts, times, tables and filters.

import { href, hrefWith, param, set } from "./address.js";
import { now } from "./api.js";
import { panel } from "./panel.js";

const HIDDEN = "(hidden)";
const PERIODS = { "-15m": "15 minutes", "-1h": "hour", "-6h": "6 hours", "-24h": "24 hours", "-7d": "7 days", "-30d": "30 days", "-365d": "year" };

export const link = (page, given, ...content) => el("a", { href: href(page, given) }, content);
const linkTo = (page) => (name, given = {}) => (name === HIDDEN ? remark("a job in another namespace") : name && link(page, { name, ...given }, name));
export const [jobLink, nodeLink, queueLink] = ["job", "node", "queue"].map(linkTo);

export const joined = (items, joint = ", ") => items.filter(Boolean).flatMap((item, index) => (index ? [joint, item] : [item]));
export const few = (items, draw, most = 3) => [joined(items.slice(0, most).map((item) => draw(item))), items.length > most && ` and ${items.length - most} more`];
export const empty = (text) => el("p", { class: "empty" }, text);
export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const pageTitle = (title, ...aside) => el("div", { class: "title" }, el("h1", {}, title), aside);
export const meter = (...marks) => el("div", { class: "meter", "aria-hidden": true }, marks);
export const segment = (width, color) => el("i", { style: `width: ${width}%; background: ${color}` });
export const card = (title, aside, ...content) => el("section", { class: "card" }, el("div", { class: "heading" }, el("h2", {}, title), aside), content);
export const tiles = (...items) => BLOCKS.Tiles({ tiles: items.filter(Boolean).map(([label, value, text = ""]) => ({ label, value, remark: text })) });
export const status = (tone, text) => el("span", { class: `status ${tone}` }, text);
export const folded = (name, title, ...content) => el("details", {}, el("summary", { "data-key": name }, title), content);

const isInBytes = (resource) => ["memory", "ephemeral-storage"].includes(resource) || resource.startsWith("hugepages-");
export const amount = (resource, value = 0) => (isInBytes(resource) ? UNITS.bytes(value) : decimal.format(resource === "cpu" ? value / 1000 : value));
export const amounts = (given) => Object.entries(given).filter(([name]) => name !== "pods").map(([name, value]) => `${amount(name, value)} ${name}`).join(", ");
export const counts = (given) => Object.entries(given).map(([name, count]) => `${decimal.format(count)} ${name}`).join(", ");
export const percent = (part, whole) => `${whole ? Math.min(Math.round((100 * part) / whole), part < whole ? 99 : Infinity) : 0}%`;

// A queue has the same color on every page and at every moment.
export const queueColor = (name) => (now.status.queues.includes(name) ? now.status.queues.indexOf(name) % 9 : 9);

// A time of day. The date is shown only if it differs from that of the chosen moment.
export function clock(timeUs, when) {
  const text = dateTime(timeUs / 1000);
  return text.startsWith(iso(when.time_us / 1000).slice(0, 10)) ? text.slice(11) : text;
}

export const age = (timeUs, when) => (timeUs === null ? "" : duration(Math.max(0, Math.round((when.time_us - timeUs) / 1e6))));

export function sessionLink({ session, time_us: timeUs }, when) {
  return el("a", { href: hrefWith({ at: session, offset: "" }), title: `Go to session ${session}` }, el("time", {}, clock(timeUs, when)));
}

export function phaseOf(job) {
  const phase = status(job.phase === "Running" ? "good" : "", job.phase);
  if (!job.reason) return phase;
  return el("span", {}, job.phase === "Running" && [phase, " "], status("waiting", job.reason));
}

// A column is `[title, cell(row), { number, sort, wide }]`. On a phone each row becomes a block of labelled cells.
export function listing(columns, rows, nothing) {
  if (!rows.length) return empty(nothing);
  const look = ({ number, wide } = {}) => `${number ? "number" : ""} ${wide ? "wide" : ""}`;
  const head = columns.map(([title, , how]) => el("th", { scope: "col", class: look(how), "aria-sort": sortOf(how) }, how?.sort ? sortLink(title, how) : title));
  const body = rows.map((row) => el("tr", {}, columns.map(([title, cell, how]) => el("td", { class: look(how), "data-label": title }, cell(row)))));
  return el("div", { class: "scroll" }, el("table", { class: "listing" }, el("thead", {}, el("tr", {}, head)), el("tbody", {}, body)));
}

const sortOf = (how) => (how?.sort && how.sort === param("sort") ? (param("descending") ? "descending" : "ascending") : null);

function sortLink(title, how) {
  const descending = sortOf(how) ? !param("descending") : how.number;
  return el("a", { href: hrefWith({ sort: how.sort, descending: descending ? "true" : "", offset: "" }), "data-key": `sort ${title}` }, title);
}

export function pager(total, shown, size = 50) {
  const offset = Number(param("offset")) || 0;
  const step = (text, to, exists) => exists && el("a", { class: "button", href: hrefWith({ offset: to }), "data-key": text }, text);
  const place = remark(shown ? `${decimal.format(offset + 1)} to ${decimal.format(offset + shown)} of ${decimal.format(total)}` : "");
  const steps = [step("Previous", Math.max(0, offset - size), offset > 0), step("Next", offset + size, offset + shown < total)];
  return (offset > 0 || total > shown) && el("nav", { class: "pager", "aria-label": "Pages" }, place, steps);
}

// A menu for a parameter. It survives redraws, and `offer` sets its choices, as `{ value: text }` or names.
export function menu(name, label, choices = [], usual = "") {
  const select = el("select", { change: () => set({ [name]: select.value }) });
  const root = el("label", { class: "menu" }, el("span", {}, label), select);
  let offered;
  root.offer = (given, chosen = param(name) || usual) => {
    const pairs = Array.isArray(given) ? given.map((value) => [value, value || "All"]) : Object.entries(given);
    if (!pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen || "All"]);
    if (offered !== (offered = JSON.stringify(pairs))) select.replaceChildren(...pairs.map(([value, text]) => el("option", { value }, text)));
    select.value = chosen;
  };
  root.offer(choices);
  return root;
}

export const periodMenu = (usual) => menu("since", "Last", PERIODS, usual);
export const resourceMenu = () => menu("resource", "Resource");

export function searchBox(label) {
  let timer;
  const input = () => (clearTimeout(timer), (timer = setTimeout(() => box.isConnected && set({ search: box.value }, { replace: true }), 200)));
  const box = el("input", { type: "search", placeholder: label, "aria-label": label, "aria-keyshortcuts": "/", value: param("search"), input });
  return box;
}

export const filters = (...controls) => el("div", { class: "filters" }, controls);

export function tabs(name, label, choices, usual) {
  const tab = ([value, text]) => el("button", { "aria-pressed": value === (param(name) || usual), click: () => set({ [name]: value }), "data-key": text }, text);
  return el("div", { class: "options", role: "group", "aria-label": label }, Object.entries(choices).map(tab));
}

export function chartPanel(request, draw) {
  const period = () => ["charts", { ...request(), resource: param("resource"), since: param("since") }];
  return panel(period, (charts) => (charts[0]?.x.length > 1 ? draw(charts) : empty("There is nothing to chart. Either the log covers no time, or no queue has requested this resource.")), { everyS: 10 });
}

// Replaces the command line's advice to pass `--job NAME` with a link, or drops the advice if the job is hidden.
function withLinks(text) {
  const parts = text.replace(/[.;] [^.;]*`--job \(hidden\)`.*/, ".").split(/`--job (\S+)`/);
  return parts.map((part, index) => (index % 2 ? ["the page of ", jobLink(part)] : part));
}

// The summary of an explanation. Its first sentence says what happened, and the rest say what to do.
export function verdict(answer, tone) {
  const [first, ...rest] = answer.verdict;
  const limited = answer.recorded_only && el("p", { class: "remark" }, "Only recorded facts are shown, because the console does not have the release or a plugin that ran this session.");
  return el("div", { class: `verdict ${tone}` }, el("p", {}, el("b", {}, first)), rest.map((text) => el("p", {}, withLinks(text))), limited);
}

export const justAfter = (answer, when) => answer.afterwards.length > 0 && [
  el("h3", {}, "What happened next"),
  el("ul", {}, answer.afterwards.map((event) => el("li", {}, sessionLink(event, when), " ", event.text))),
];

export const overTime = (charts) => card("Over time", [el("span", { class: "remark for-mouse" }, "Click a chart to go to that moment, or drag to zoom."), filters(periodMenu("-6h"))], charts);
