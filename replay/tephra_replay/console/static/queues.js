// The tree of queues, and the page of one.

import { param, params } from "./address.js";
import { panel } from "./panel.js";
import { age, amount, card, chartPanel, filters, jobLink, justAfter, link, listing, meter, overTime, pageTitle, queueLink, resourceMenu, segment, status, verdict } from "./parts.js";

const MOST_WAITING = 50;
const FIGURES = { Guaranteed: "guarantee", Deserved: "deserved", Allocated: "allocated", Borrowed: "borrowed", Requested: "requested", Capability: "capability" };

const figure = (queue, field, resource) => (resource in queue[field] ? amount(resource, queue[field][resource]) : remark(field === "allocated" ? "0" : "–"));

export function queuesPage() {
  const resources = resourceMenu();
  const charts = chartPanel(() => ({ of: "queues" }), (found) => el("div", { class: "grid" }, found.map(chart)));
  return [pageTitle("Queues", filters(resources)), treePanel(resources, (rows) => rows), overTime(charts)];
}

// `pick` chooses the rows to show, or none at all.
function treePanel(resources, pick) {
  return panel(() => ["queues", params("resource")], ({ resource, resources: offered, rows: all }) => {
    resources.offer(offered, resource);
    const rows = pick(all)?.map((row) => ({ ...row, queue: { ...row.queue, requested: row.requested } }));
    if (!rows) return null;
    const most = Math.max(1, ...rows.flatMap(({ queue }) => [queue.allocated, queue.deserved, queue.guarantee].map((one) => one[resource] ?? 0)));
    const legend = [["var(--c0)", "", "allocated"], ["var(--c5)", "", "borrowed"], ["var(--c1)", "tick", "deserved"], ["var(--c2)", "tick", "guaranteed"]];
    return card(resource, el("span", { class: "legend" }, legend.map(([color, style, name]) => el("span", {}, key(color, style), name))), listing([
      ["Queue", ({ queue, depth }) => el("span", { class: depth ? "child" : "", style: `--depth: ${depth}` }, queueLink(queue.name), queue.state !== "Open" && [" ", status("bad", queue.state)])],
      ["Share", ({ queue }) => shareMeter(queue, resource, most), { wide: true }],
      ...Object.entries(FIGURES).map(([title, field]) => [title, ({ queue }) => figure(queue, field, resource), { number: true }]),
      ["Jobs", ({ queue, jobs }) => link("jobs", { queue: queue.name }, decimal.format(jobs)), { number: true }],
      ["Waiting", ({ queue, waiting }) => link("jobs", { queue: queue.name, phase: "Waiting" }, decimal.format(waiting)), { number: true }],
    ], rows, "There are no queues yet."));
  });
}

// The row of a queue and those of the queues below it, if there are any.
function subtree(rows, name) {
  const first = rows.findIndex((row) => row.queue.name === name);
  const end = rows.findIndex((row, index) => index > first && row.depth <= rows[first]?.depth);
  const found = first < 0 ? [] : rows.slice(first, end < 0 ? undefined : end);
  return found.length > 1 ? found : null;
}

function shareMeter(queue, resource, most) {
  const [allocated, borrowed, deserved, guaranteed] = ["allocated", "borrowed", "deserved", "guarantee"].map((field) => (100 * (queue[field][resource] ?? 0)) / most);
  const tick = (at, color) => at > 0 && el("i", { class: "tick", style: `left: ${at}%; background: ${color}` });
  return meter(segment(allocated - borrowed, "var(--c0)"), segment(borrowed, "var(--c5)"), tick(deserved, "var(--c1)"), tick(guaranteed, "var(--c2)"));
}

export function queuePage() {
  const name = param("name");
  const standing = panel(() => ["explain", { queue: name }], (found, when) => {
    const { queue, waiting } = found;
    const resources = [...new Set(Object.values(FIGURES).flatMap((field) => Object.keys(queue[field])))].sort();
    const figures = Object.entries(FIGURES).map(([title, field]) => [field === "requested" ? "Requested by its own jobs" : title, (resource) => figure(queue, field, resource), { number: true }]);
    return [
      el("section", { class: "card" }, verdict(found, waiting.length ? "waiting" : "good"), listing([["Resource", (resource) => resource], ...figures], resources, "The queue neither uses nor requests any resources."), justAfter(found, when)),
      card("Waiting jobs of this queue, in scheduling order", link("jobs", { queue: name }, "All jobs of this queue"), listing([
        ["Place", (one) => one.place ?? "–", { number: true }],
        ["Job", (one) => jobLink(one.job), { wide: true }],
        ["Reason", (one) => status("waiting", one.reason)],
        ["Priority", (one) => one.priority, { number: true }],
        ["Pods", (one) => one.pods, { number: true }],
        ["Age", (one) => age(one.created_us, when), { number: true }],
      ], waiting.slice(0, MOST_WAITING), "No jobs are waiting."), waiting.length > MOST_WAITING && link("jobs", { queue: name, phase: "Waiting" }, `All ${decimal.format(waiting.length)} waiting jobs`)),
    ];
  }, { everyS: 1 });
  const charts = chartPanel(() => ({ of: "queues", queue: name }), ([found]) => chart({ ...found, title: "", height: 220 }));
  const resources = resourceMenu();
  const below = treePanel(resources, (rows) => subtree(rows, name));
  return [pageTitle([remark("Queue"), " ", name], filters(resources)), below, standing, overTime(charts)];
}
