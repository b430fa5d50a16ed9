// The list of jobs.

import { param, params } from "./address.js";
import { panel } from "./panel.js";
import { age, amount, counts, filters, jobLink, listing, menu, pager, pageTitle, phaseOf, queueLink, resourceMenu, searchBox } from "./parts.js";

const FILTERS = { phase: "Phase", reason: "Reason", queue: "Queue", namespace: "Namespace" };

export function jobsPage() {
  const menus = Object.entries(FILTERS).map(([name, label]) => [name, menu(name, label)]);
  const resources = resourceMenu();
  const request = () => ["jobs", params("search", ...Object.keys(FILTERS), "resource", "sort", "descending", "offset")];
  const list = panel(request, (data, when) => {
    for (const [name, one] of menus) one.offer(["", ...data[`${name}s`]]);
    resources.offer(data.resources, data.resource);
    const isFiltered = ["search", ...Object.keys(FILTERS)].some(param);
    return [
      el("p", { class: "remark", role: "status" }, data.total > 0 && counted(data.total, "job")),
      listing([
        ["Job", ({ job }) => jobLink(job.name), { sort: "name", wide: true }],
        ["State", ({ job }) => phaseOf(job), { sort: "phase" }],
        ["Queue", ({ job }) => queueLink(job.queue), { sort: "queue" }],
        ["Pods", ({ job }) => counts(job.pods) || remark("none")],
        [data.resource, ({ requested }) => amount(data.resource, requested[data.resource]), { sort: "requested", number: true }],
        ["Priority", ({ job }) => decimal.format(job.priority), { sort: "priority", number: true }],
        ["Created", (row) => row.created_us !== null && `${age(row.created_us, when)} ago`, { sort: "created", number: true }],
      ], data.rows, isFiltered ? "No job matches at this moment." : "There are no jobs at this moment."),
      !data.total && /^\S+\/\S+$/.test(param("search")) && el("p", { class: "empty" }, "If the job has ended, its page still has its history: ", jobLink(param("search"))),
      pager(data.total, data.rows.length),
    ];
  });
  return [
    pageTitle("Jobs", filters(resources)),
    el("section", { class: "card" }, filters(searchBox("Search by job, pod, queue or reason"), menus.map(([, one]) => one)), list),
  ];
}
