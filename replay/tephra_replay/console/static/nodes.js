// The map of the nodes, by rack and owner.

import { href, param, params, set } from "./address.js";
import { panel } from "./panel.js";
import { amount, empty, filters, menu, pageTitle, queueColor, resourceMenu, searchBox, sum, tiles } from "./parts.js";

const MOST_CELLS = 16;
const MOST_IN_LEGEND = 12;
const COLORS = 9;
const STRENGTHS = { used: 100, terminating: 45, reserved: 25 };
const STATE_LABELS = { reserved: "pipelined" };
const SHOWN = { "": "All nodes", fragmented: "Partly in use", idle: "Idle", down: "Not ready or cordoned" };
const FILTERS = {
  fragmented: (node) => node.parts.some(([, state]) => state === "free") && node.free < node.total,
  idle: (node) => node.free === node.total,
  down: (node) => node.state !== "Ready",
};

export function nodesPage() {
  const [resources, groups] = [resourceMenu(), menu("group", "Group by")];
  const owners = menu("owner", "Color by", { queue: "Queue", namespace: "Namespace", job: "Job" }, "queue");
  const totals = el("section");
  const map = panel(() => ["nodes", params("resource", "group", "owner")], (data) => {
    resources.offer(data.resources, data.resource);
    groups.offer({ "": "Rack", ...Object.fromEntries(data.groupings.map((name) => [name, name])) }, data.group);
    totals.replaceChildren(headline(data));
    return data.racks.length ? drawMap(data) : empty(`No node offers ${data.resource} at this moment.`);
  });
  const controls = filters(searchBox("Search by node, rack or owner"), menu("show", "Show", SHOWN), groups, owners);
  return [pageTitle("Nodes", filters(resources)), totals, el("section", { class: "card" }, controls, map)];
}

function headline(data) {
  const nodes = data.racks.flatMap((rack) => rack.nodes);
  const ready = nodes.filter((node) => node.state === "Ready");
  const shown = (value) => amount(data.resource, value);
  return tiles(
    [data.counts_cards ? "Allocated, in GPUs" : "Allocated", shown(sum(Object.values(data.owners))), `of ${shown(sum(nodes.map((node) => node.total)))} on ${counted(nodes.length, "node")}`],
    ["Free on idle nodes", shown(data.free_on_idle_nodes), counted(ready.filter(FILTERS.idle).length, "node")],
    ["Free on partly used nodes", shown(data.free_on_used_nodes), `at most ${shown(Math.max(0, ...ready.filter(FILTERS.fragmented).map((node) => node.free)))} on one node`],
    data.free_on_shared_cards > 0 && ["Free on shared GPUs", shown(data.free_on_shared_cards), "in GPUs, measured by memory"],
  );
}

// With few owners each has a color of its own. With many, an owner's color must not change as others come and go.
function palette(owners) {
  const names = Object.keys(owners).filter((name) => !name.startsWith("(")).sort();
  if ((param("owner") || "queue") === "queue") return (name) => colorOf(queueColor(name));
  const hashed = (name) => [...name].reduce((hash, c) => (31 * hash + c.codePointAt(0)) % 1000003, 7) % COLORS;
  const indexes = new Map(names.map((name, index) => [name, names.length > COLORS ? hashed(name) : index]));
  return (name) => colorOf(indexes.get(name) ?? COLORS);
}

function drawMap(data) {
  const colorFor = palette(data.owners);
  const words = param("search").toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (node, rack) => words.every((word) => [node.name, rack.name, ...node.parts.map((part) => part[2])].some((text) => text.toLowerCase().includes(word)));
  const racks = data.racks
    .map((rack) => ({ ...rack, nodes: rack.nodes.filter((node) => matches(node, rack) && (FILTERS[param("show")]?.(node) ?? true)) }))
    .filter((rack) => rack.nodes.length);
  const count = sum(racks.map((rack) => rack.nodes.length));
  const size = count <= 128 ? "large" : count <= 1200 ? "medium" : "small";
  const look = { resource: data.resource, colorFor, isLarge: size === "large", address: href("node", { name: "NAME" }) };
  const root = el("div", { class: `map ${size}${data.counts_cards ? " cards" : ""}`, keydown: moveFocus, focusin: describe, pointermove: describe, pointerleave: hideTip, focusout: hideTip }, racks.map((rack) => drawRack(rack, data, look)));
  root.querySelector("a")?.setAttribute("tabindex", 0);
  return [legend(data, colorFor), count ? root : empty("No node matches.")];
}

function legend(data, colorFor) {
  const owners = Object.entries(data.owners).sort((a, b) => b[1] - a[1]);
  const owner = ([name, used]) => el("button", { class: "link", "data-key": name, click: () => search(name) }, key(colorFor(name)), name, " ", remark(amount(data.resource, used)));
  const states = [["var(--free)", "free"], [shade("var(--c0)", "terminating"), "paler: terminating or pipelined"]];
  return el("div", { class: "legend" }, owners.slice(0, MOST_IN_LEGEND).map(owner),
    owners.length > MOST_IN_LEGEND && remark(`and ${decimal.format(owners.length - MOST_IN_LEGEND)} more`),
    states.map(([color, name]) => el("span", {}, key(color), name)), el("span", {}, key("", "down"), "not ready or cordoned"));
}

function search(text) {
  const wanted = param("search") === text ? "" : text;
  document.querySelector("input[type=search]").value = wanted;
  set({ search: wanted });
}

function drawRack(rack, data, look) {
  const free = sum(rack.nodes.map((node) => (node.state === "Ready" ? node.free : 0)));
  const title = rack.name || (data.group ? `No ${data.group}` : "All nodes");
  return el("div", { class: data.racks.length === 1 || rack.nodes.length > (look.isLarge ? 16 : 64) ? "rack whole" : "rack", role: "group", "aria-label": visible(title) },
    el("div", { class: "heading" }, el("h3", {}, title), remark(`${amount(data.resource, free)} free`)),
    el("div", { class: "nodes" }, rack.nodes.map((node) => drawNode(node, look))));
}

const shade = (color, state) => (state === "used" ? color : `color-mix(in srgb, ${color} ${STRENGTHS[state]}%, var(--free))`);
const partColor = ([, state, owner], colorFor) => (state === "free" ? "var(--free)" : state === "unusable" ? "var(--soft)" : shade(colorFor(owner), state));

// One element for each node, with its parts as a gradient, so that thousands stay quick.
function drawNode(node, look) {
  let reached = 0;
  const stops = node.parts.map((part) => `${partColor(part, look.colorFor)} 0 ${((100 * (reached += part[0])) / node.total).toFixed(2)}%`);
  const style = `--cells: ${node.total <= MOST_CELLS ? node.total : 8}; --parts: linear-gradient(90deg, ${stops})`;
  const kind = `bar${node.total > MOST_CELLS ? " smooth" : ""}${node.state === "Ready" ? "" : " down"}`;
  const label = visible(`${node.name}, ${node.state}, ${amount(look.resource, node.free)} of ${amount(look.resource, node.total)} free`);
  const attributes = { href: look.address.replace("NAME", () => encodeURIComponent(node.name)), tabindex: -1, "aria-label": label, "data-key": node.name };
  const link = look.isLarge ? el("a", attributes, el("span", {}, node.name), el("i", { class: kind, style })) : el("a", { ...attributes, class: kind, style });
  return Object.assign(link, { node, look });
}

const hideTip = () => (tip.hidden = true);

function describe(event) {
  const link = event.target.closest("a");
  if (!link) return hideTip();
  const { node, look } = link;
  const sums = new Map();
  for (const part of node.parts) {
    const name = [part[2], part[1] !== "used" && (STATE_LABELS[part[1]] ?? part[1])].filter(Boolean).join(", ");
    sums.set(name, [partColor(part, look.colorFor), (sums.get(name)?.[1] ?? 0) + part[0]]);
  }
  const box = link.getBoundingClientRect();
  const rows = [...sums].slice(0, MOST_CELLS).map(([name, [color, used]]) => [key(color), name, amount(look.resource, used)]);
  showTip("clientX" in event ? event : { clientX: box.left, clientY: box.bottom }, `${node.name} · ${node.state}`, rows);
}

// The map is one stop for the Tab key. Left and right go from node to node, and up and down from rack to rack.
function moveFocus(event) {
  const all = [...event.currentTarget.querySelectorAll("a")];
  const [index, rack] = [all.indexOf(event.target), event.target.closest(".rack")];
  const next = {
    ArrowRight: all[index + 1], ArrowLeft: all[index - 1], Home: all[0], End: all.at(-1),
    ArrowDown: rack.nextElementSibling?.querySelector("a") ?? all[index + 1], ArrowUp: rack.previousElementSibling?.querySelector("a") ?? all[index - 1],
  }[event.key];
  if (!next) return;
  event.preventDefault();
  for (const link of event.currentTarget.querySelectorAll('[tabindex="0"]')) link.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}
