// Resource-hours by queue, namespace or job.

import { param, params } from "./address.js";
import { send } from "./api.js";
import { panel, problem } from "./panel.js";
import { filters, jobLink, link, listing, menu, meter, pageTitle, percent, periodMenu, queueLink, resourceMenu, segment, tiles } from "./parts.js";

const MOST_ROWS = 200;
const LINKS = { queue: queueLink, job: jobLink, namespace: (name) => link("jobs", { namespace: name }, name) };
const hours = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

export function usagePage() {
  const [resources, trouble] = [resourceMenu(), el("div")];
  const bill = panel(() => ["usage", params("by", "since")], (data) => {
    const names = data.total.map((one) => one.resource);
    const resource = param("resource") || (names.find((name) => name.includes("gpu")) ?? names[0] ?? "cpu");
    resources.offer(names, resource);
    return draw(data, resource);
  }, { everyS: 60, loading: "Calculating usage…" });
  const download = el("button", { click: () => (trouble.replaceChildren(), save(download).catch((error) => trouble.append(problem(error.message)))) }, "Download CSV");
  const by = menu("by", "By", { queue: "Queue", namespace: "Namespace", job: "Job" }, "queue");
  return [pageTitle("Usage", filters(by, periodMenu("-24h"), resources, download)), trouble, bill];
}

function draw(data, resource) {
  const of = (usage) => usage.find((one) => one.resource === resource);
  const total = of(data.total) ?? { held_hours: 0, lost_hours: 0, unit: "" };
  const rows = data.accounts.filter((one) => of(one.usage)).map((one) => ({ name: one.name, ...of(one.usage) })).sort((a, b) => b.held_hours - a.held_hours);
  const bar = (width, color) => segment((100 * width) / (rows[0].held_hours || 1), color);
  const lost = (one) => Math.min(one.lost_hours, one.held_hours);
  const [since, until] = [data.since, data.until].map((text) => dateTime(Date.parse(text)));
  return [
    el("section", {}, tiles(
      [`${resource} hours allocated`, hours.format(total.held_hours), total.unit],
      ["Lost to evictions", hours.format(total.lost_hours), `${percent(total.lost_hours, total.held_hours)} of the allocated hours`],
      ["Period", duration(Math.round((Date.parse(data.until) - Date.parse(data.since)) / 1000)), `from ${since} UTC`],
    )),
    el("section", { class: "card" }, listing([
      [data.by[0].toUpperCase() + data.by.slice(1), (one) => LINKS[data.by](one.name) || remark("none")],
      ["Share", (one) => meter(bar(one.held_hours - lost(one), "var(--c0)"), bar(lost(one), "var(--c1)")), { wide: true }],
      ["Hours allocated", (one) => hours.format(one.held_hours), { number: true }],
      ["Hours lost", (one) => hours.format(one.lost_hours), { number: true }],
      ["Share of total", (one) => percent(one.held_hours, total.held_hours), { number: true }],
    ], rows.slice(0, MOST_ROWS), `No ${resource} was allocated in this period.`),
    el("p", { class: "remark" }, `The period ends at ${until} UTC. `, rows.length > MOST_ROWS && `The CSV file has all ${decimal.format(rows.length)} rows. `,
      data.unconfirmed_pods > 0 && `The figures include ${counted(data.unconfirmed_pods, "pod")} whose binding Kubernetes has not confirmed yet.`)),
  ];
}

// A plain link could not carry the token.
async function save(button) {
  button.textContent = "Preparing…";
  try {
    const file = await (await send("usage.csv", params("by", "since", "at"))).blob();
    const address = URL.createObjectURL(file);
    el("a", { href: address, download: `usage-by-${param("by") || "queue"}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(address), 60_000);
  } finally {
    button.textContent = "Download CSV";
  }
}
