// The list of evictions with their outcomes, and the list of scheduling attempts that were rolled back.

import { param, params } from "./address.js";
import { panel, sentence } from "./panel.js";
import { amounts, few, filters, folded, jobLink, listing, nodeLink, pager, pageTitle, periodMenu, searchBox, sessionLink, status, tabs } from "./parts.js";

const TONES = { started: "good", waiting: "waiting", deleted: "bad" };

export function evictionsPage() {
  const showsDiscards = () => param("show") === "discards";
  const request = () => [showsDiscards() ? "discards" : "evictions", params("search", "since", "offset")];
  const list = panel(request, (page, when) => [
    tabs("show", "What to list", { evictions: "Evictions", discards: "Discards" }, "evictions"),
    showsDiscards() && el("p", { class: "remark" }, "A discard is a scheduling attempt that was rolled back. None of its placements or evictions was carried out."),
    (showsDiscards() ? discardList : evictionList)(page.rows, when, param("search") ? "Nothing matches in this period." : `Nothing was ${showsDiscards() ? "rolled back" : "evicted"} in this period.`),
    pager(page.total, page.rows.length),
  ]);
  return [
    pageTitle("Evictions"),
    el("section", { class: "card" }, filters(searchBox("Search by job, queue, node or cause"), periodMenu("-24h")), list),
  ];
}

export const evictionList = (items, when, nothing) => listing([
  ["Time", ({ row }) => sessionLink(row.eviction, when)],
  ["Evicted job", ({ row }) => [jobLink(row.job), el("div", { class: "remark" }, `queue ${row.queue}`)]],
  ["Evicted pods", ({ row }) => lost(row), { wide: true }],
  ["Preemptor", ({ row }) => [jobLink(row.eviction.for_job) || remark("none"), el("div", { class: "remark" }, row.eviction.cause)]],
  ["Outcome", (item) => outcome(item)],
], items, nothing);

function lost(row) {
  const { pods, destinations, session, for_job: preemptor } = row.eviction;
  const title = `${counted(pods.length, "pod")}${row.whole_gang ? ", its whole gang" : ""}${amounts(row.requests) && `: ${amounts(row.requests)}`}`;
  return folded(`${session} ${row.job} ${preemptor}`, title,
    el("p", {}, sentence(row.message || row.eviction.cause)),
    el("p", {}, few(pods, (name) => name, 8), " on ", few(row.nodes, nodeLink, 8), destinations.length > 0 && [", moved to ", few(destinations, nodeLink, 8)]));
}

function outcome({ row, outcome_text: text }) {
  const lostPods = row.eviction.pods.length - row.refused.length;
  const later = row.bound_again > 0 && duration((row.bound_again_us - row.eviction.time_us) / 1e6);
  const again = row.bound_again >= lostPods ? `The evicted pods were replaced ${later} later` : `Replaced so far: ${row.bound_again} of ${counted(lostPods, "evicted pod")}`;
  return [
    text && el("div", {}, status(TONES[row.eviction.outcome], `The preemptor ${text}`)),
    row.refused.length > 0 && el("div", {}, status("bad", `Kubernetes refused ${counted(row.refused.length, "eviction")}`)),
    lostPods > 0 && el("div", { class: "remark" }, again),
  ];
}

const discardList = (rows, when, nothing) => listing([
  ["Time", ({ discard }) => sessionLink(discard, when)],
  ["Job", ({ discard }) => [jobLink(discard.job), el("div", { class: "remark" }, `${discard.action} action`)]],
  ["Rolled back", undone],
  ["Reason", ({ discard }) => [status("waiting", discard.reason), " ", discard.message], { wide: true }],
], rows, nothing);

function undone({ discard, binds, evictions }) {
  const steps = (verb, joint, given, count) => [
    given.map((step) => el("li", {}, `${verb} ${step.pod} ${joint} `, nodeLink(step.node))),
    count > given.length && el("li", {}, `and ${decimal.format(count - given.length)} more`),
  ];
  const title = [evictions && counted(evictions, "eviction"), binds && counted(binds, "placement")].filter(Boolean).join(" and ");
  return folded(`${discard.session} ${discard.index}`, title, el("ul", {}, steps("evict", "from", discard.evictions, evictions), steps("place", "on", discard.binds, binds)));
}
