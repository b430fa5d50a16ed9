// The overview: use, waiting jobs by reason, recent evictions and health.

import { params } from "./address.js";
import { now } from "./api.js";
import { evictionList } from "./evictions.js";
import { health } from "./health.js";
import { panel } from "./panel.js";
import { age, amount, card, chartPanel, empty, few, filters, jobLink, link, listing, overTime, pageTitle, percent, queueColor, queueLink, resourceMenu, sum, tiles } from "./parts.js";

export function overviewPage() {
  const resources = resourceMenu();
  const totals = panel(() => ["overview", params("resource")], (data, when) => {
    resources.offer(data.resources, data.resource);
    return [headline(data), card("Waiting jobs, by reason", link("jobs", { phase: "Waiting" }, "All waiting jobs"), reasons(data, when))];
  });
  const charts = chartPanel(() => ({}), ([use, waiting]) => el("div", { class: "grid" },
    chart({ ...use, title: `${use.title} allocated, by queue`, series: use.series.map((one) => ({ ...one, color: one.color ?? queueColor(one.name) })) }),
    waiting.series.length ? chart({ ...waiting, title: "Waiting jobs" }) : empty("No job waited in this period.")));
  const evictions = panel(() => ["evictions", { limit: 5 }], (page, when) => evictionList(page.rows, when, "Nothing was evicted in the previous 24 hours."));
  return [
    pageTitle("Overview", now.status.live && health(), filters(resources)),
    totals,
    overTime(charts),
    card("Recent evictions", link("evictions", {}, "All evictions"), evictions),
  ];
}

function headline(data) {
  const { resource, used, allocatable } = data;
  const waiting = sum(data.waiting.map((one) => one.jobs));
  const whose = now.status.namespaces ? "in your namespaces" : "";
  return [
    data.paused && el("p", { class: "problem" }, "Scheduling is paused."),
    el("section", {}, tiles(
      [`${resource} in use`, percent(used, allocatable), `${amount(resource, used)} of ${amount(resource, allocatable)}`],
      ["Running jobs", decimal.format(data.running), `of ${decimal.format(data.jobs)} ${whose}`],
      ["Waiting jobs", decimal.format(waiting), data.running_and_waiting ? `${decimal.format(data.running_and_waiting)} partly running` : whose],
      ["Nodes", decimal.format(data.nodes), data.nodes_unschedulable ? `${decimal.format(data.nodes_unschedulable)} not ready or cordoned` : data.nodes ? "all ready" : ""],
    )),
  ];
}

const reasons = (data, when) => listing([
  ["Reason", (one) => link("jobs", { reason: one.reason }, one.reason)],
  ["Jobs", (one) => decimal.format(one.jobs), { number: true }],
  ["Queues", (one) => few(Object.entries(one.queues), ([name, count]) => [queueLink(name), remark(` ${decimal.format(count)}`)], 5), { wide: true }],
  ["Oldest job", (one) => jobLink(one.oldest)],
  ["Age", (one) => age(one.oldest_created_us, when), { number: true }],
], data.waiting, "No jobs are waiting.");
