// The page of one job: why it waits or was evicted, its place, what would start it, and its timeline.

import { param } from "./address.js";
import { panel, sentence } from "./panel.js";
import { age, amount, amounts, card, clock, counts, few, folded, jobLink, joined, justAfter, listing, nodeLink, pageTitle, phaseOf, queueLink, sessionLink, status, sum, tiles, verdict } from "./parts.js";
import { timelineCard } from "./timeline.js";

const RESULTS = { bound: "binds", reserved: "pipelines" };

export function jobPage() {
  const job = param("name");
  const [state, pods] = [el("span"), el("div")];
  let [seen, changed] = [null, 0]; // when the job changes, the slow answers are out of date
  const facts = panel(() => ["job", { job }], (data, when) => {
    const standing = JSON.stringify(data?.row.job ?? "deleted");
    if (seen && seen !== standing && !param("at")) changed += 1;
    seen = standing;
    state.replaceChildren(data ? phaseOf(data.row.job) : "");
    pods.replaceChildren(data ? podsCard(data) : "");
    return data && el("section", {}, headline(data, when));
  });
  const watch = () => changed;
  const further = (found) => found.waiting && { suggestions: true };
  const why = panel(() => ["explain", { job, suggestions: false }], explanation, { everyS: 30, watch, further, loading: "Loading the explanation…" });
  return [pageTitle([remark("Job"), " ", job], state), el("div", { class: "job-page" }, why, facts), timelineCard({ job }, watch), pods];
}

function headline({ row, place, of }, when) {
  const { job } = row;
  return tiles(
    ["Queue", queueLink(job.queue) || "none", `priority ${decimal.format(job.priority)}`],
    place && ["Place in its queue", `${decimal.format(place)} of ${decimal.format(of)}`, "among the waiting jobs"],
    ["Pods", counts(job.pods) || "none", `minMember is ${job.min_member}`],
    row.created_us !== null && ["Age", age(row.created_us, when), `created at ${clock(row.created_us, when)}`],
  );
}

const podsCard = ({ row, pods }) => card("Pods", remark(amounts(row.requested) && `Together they request ${amounts(row.requested)}.`), listing([
  ["Pod", (pod) => pod.name],
  ["State", (pod) => pod.state],
  ["Node", (pod) => nodeLink(pod.node)],
  ["Requests", (pod) => [amounts(pod.requests), pod.devices.length > 0 && [" on ", few([...new Set(pod.devices.map((one) => one.device))], (name) => name)]], { wide: true }],
], pods, "The job has no pods."), sum(Object.values(row.job.pods)) > pods.length && el("p", { class: "remark" }, `Only the first ${pods.length} pods are listed.`));

function explanation(found, when) {
  const tone = found.cause ? "bad" : found.waiting ? "waiting" : "good";
  return el("section", { class: "card explanation" }, verdict(found, tone),
    found.name !== param("name") && el("p", {}, "This page explains the job ", jobLink(found.name), "."),
    found.cause === "eviction" && whyEvicted(found, when),
    found.waiting && whyWaiting(found, when),
    evictions(found, when),
    found.cause !== "eviction" && found.eviction && folded("eviction", "Why it was last evicted", whyEvicted(found, when)),
    found.placement && !found.waiting && placement(found.placement),
    found.refusals.length > 0 && [el("h3", {}, "Refused by Kubernetes"), el("ul", {}, found.refusals.slice(-5).reverse().map((one) => el("li", {}, sessionLink(one, when), ` the ${one.type} of ${one.pod}: ${one.message || "no message"}`)))],
    justAfter(found, when));
}

function expectedStart({ outlook, remedies }, when) {
  if (outlook.start_us) return `It may start at about ${clock(outlook.start_us, when)}, ${outlook.text}.`;
  const awaitsEstimate = outlook.place && outlook.basis === "none" && !remedies; // the estimate comes with the suggestions
  return !awaitsEstimate && `Its start time is not known: ${outlook.text}.`;
}

function whyWaiting(found, when) {
  const { waiting, outlook, situation } = found;
  return [
    el("h3", {}, "Why it waits"), el("p", {}, status("waiting", waiting.reason), " ", waiting.message && sentence(waiting.message)),
    outlook && el("p", {}, outlook.place && `It is at place ${outlook.place} of ${outlook.of} in its queue. `, expectedStart(found, when)),
    remedies(found),
    situation?.nodes && fit(situation.nodes),
    situation?.ahead.length > 0 && folded("ahead", `Jobs from all queues that were tried before this job (${decimal.format(situation.ahead_count)})`, listing([
      ["Job", (one) => jobLink(one.job)], ["Queue", (one) => queueLink(one.queue)], ["Ordered first by", (one) => one.ahead_by], ["Outcome", (one) => one.outcome],
    ], situation.ahead)),
    found.attempts.length > 0 && folded("attempts", "Why each action could not start the job", listing([
      ["Action", (one) => one.action], ["Reason", (one) => one.reason], ["Detail", (one) => one.message, { wide: true }],
    ], found.attempts)),
  ];
}

function remedies(found) {
  if (!found.remedies) return el("p", { class: "remark loading while-busy" }, "Looking for changes that would start the job…");
  const effect = (one) => joined([
    one.result === "admitted" ? "admits the job" : `${RESULTS[one.result]} ${counted(one.pods, "pod")}`,
    one.evictions && `evicts ${counted(one.evictions, "pod")}`,
    one.placed_first && `places ${counted(one.placed_first, "pod")} of other jobs first`,
  ], " and ");
  const items = found.remedies.map((one) => el("li", {}, sentence(one.text), " ", remark(["This change ", effect(one), "."])));
  const nothing = "None of the changes that Tephra tried would start the job. It tried more quota, a few more nodes, changes to the configuration, removing one constraint, and a smaller gang.";
  return [el("h3", {}, "What would start it"), items.length ? el("ul", { class: "remedies" }, items) : el("p", {}, nothing)];
}

function fit(nodes) {
  const column = (title, field) => [title, ([resource, one]) => (one[field] === null ? "–" : amount(resource, one[field])), { number: true }];
  const rejected = Object.entries(nodes.rejected).sort((a, b) => b[1] - a[1]);
  return folded("fit", `How the job fits on the ${counted(nodes.total, "node")}`,
    listing([
      ["Resource", ([resource]) => resource], column("One pod needs", "pod_needs"), column("Most free on a node", "most_free_on_a_node"),
      column("minMember pods need", "minimum_needs"), column("Free on all nodes", "free_on_all_nodes"), column("Left under its queue's limit", "queue_has_left"),
    ], Object.entries(nodes.room), "The job's pods request no resources."),
    el("ul", {}, rejected.map(([rule, count]) => el("li", {}, `${rule}: ${counted(count, "node")}`, nodes.examples[rule] && [", such as ", few(nodes.examples[rule], nodeLink)]))),
    nodes.cards?.cards.length > 0 && listing([["Node", (one) => nodeLink(one.node)], ["GPU", (one) => one.card], ["Why the pod does not fit", (one) => one.why, { wide: true }]], nodes.cards.cards));
}

function whyEvicted({ eviction }, when) {
  const { decision, spared } = eviction;
  return [
    el("h3", {}, "Why it was evicted"),
    el("p", {}, sessionLink(decision, when), " ", status("bad", decision.cause), ` ${decision.pod} on `, nodeLink(decision.node), `: ${decision.message}`),
    spared.length > 0 && folded("spared", `Why other pods were not chosen (${counted(eviction.candidates, "candidate")})`, listing([
      ["Pod", (one) => one.pod], ["Node", (one) => nodeLink(one.node)], ["Queue", (one) => queueLink(one.queue)], ["Why it was not evicted", (one) => one.why, { wide: true }],
    ], spared)),
  ];
}

const evictions = (found, when) => found.times_evicted > 0 && [
  el("h3", {}, `Evicted ${found.times_evicted === 1 ? "once" : `${found.times_evicted} times`}`),
  listing([
    ["Time", (one) => sessionLink(one, when)],
    ["Evicted", (one) => counted(one.pods.length, "pod")],
    ["Cause", (one) => one.cause],
    ["Preemptor", (one) => jobLink(one.for_job) || remark("none"), { wide: true }],
    ["Preemptor's outcome", (one) => (one.started_us ? `started ${duration((one.started_us - one.time_us) / 1e6)} later` : one.outcome)],
  ], [...found.evictions].reverse()),
];

function placement({ decision, scores, fitting }) {
  const plugins = Object.keys(scores[0].plugins).map((name) => [name, (one) => decimal.format(one.plugins[name]), { number: true }]);
  return folded("placement", `Why ${decision.pod} was placed on ${decision.node}`,
    el("p", { class: "remark" }, `The pod fit on ${counted(fitting, "node")}. These nodes scored highest.`),
    listing([["Node", (one) => nodeLink(one.node)], ["Total", (one) => decimal.format(one.total), { number: true }], ...plugins], scores));
}
