// The page of one node: what runs on it, down to each GPU, and what a drain would do.

import { param, set } from "./address.js";
import { panel } from "./panel.js";
import { amount, amounts, card, counts, few, filters, jobLink, justAfter, listing, meter, pageTitle, queueLink, segment, status, verdict } from "./parts.js";
import { timelineCard } from "./timeline.js";

export function nodePage() {
  const node = param("name");
  const standing = panel(() => ["explain", { node }], (found, when) => [
    el("section", { class: "card" }, verdict(found, found.node?.state === "Ready" ? "good" : "bad"), found.node && resources(found.node), justAfter(found, when)),
    found.node?.cards.length > 0 && sharedGpus(found.node.cards),
    found.node?.devices.length > 0 && devices(found.node.devices),
    card("Jobs on this node", "", listing([
      ["Job", (one) => jobLink(one.job) || remark("other schedulers' pods")],
      ["Queue", (one) => queueLink(one.queue)],
      ["Pods", (one) => counts(one.pods)],
      ["Requests", (one) => amounts(one.requests), { wide: true }],
    ], found.residents, "There are no pods on this node.")),
    found.kept_off.length > 0 && card("Why waiting jobs are not placed on this node", "", listing([["Job", (one) => jobLink(one.job)], ["Why", (one) => one.why, { wide: true }]], found.kept_off)),
  ], { everyS: 2 });
  const drained = (found) => el("section", { class: "card" }, verdict(found, "waiting"), el("p", { class: "remark" }, "This is a simulation. The node has not been drained."));
  const drain = panel(() => param("drain") && ["explain", { node, drain: true }], drained, { everyS: Infinity, loading: "Simulating a drain…" });
  const ask = el("button", { click: () => set({ drain: param("drain") ? "" : "true" }) }, "What would a drain do?");
  return [pageTitle([remark("Node"), " ", node], filters(ask)), drain, standing, timelineCard({ node })];
}

const useMeter = (part, whole) => meter(segment(Math.min(100, (100 * part) / (whole || 1)), "var(--c0)"));

const resources = (node) => listing([
  ["Resource", (name) => name],
  ["Use", (name) => useMeter(node.used[name] ?? 0, node.allocatable[name]), { wide: true }],
  ...[["Used", "used"], ["Pipelined", "reserved"], ["Allocatable", "allocatable"]].map(([title, field]) => [title, (name) => amount(name, node[field][name]), { number: true }]),
], Object.keys(node.allocatable), "The node has no allocatable resources.");

const stateOf = (one) => status({ Idle: "good", Unhealthy: "bad", Unusable: "bad" }[one.state] ?? "", one.state);

const sharedGpus = (rows) => card("Shared GPUs", "", listing([
  ["GPU", (one) => [one.name, one.type && remark(` ${one.type}`), one.geometry && remark(` MIG ${one.geometry}`)]],
  ["State", stateOf],
  ["Use", (one) => useMeter(one.memory_used, one.memory)],
  ["Memory", (one) => `${decimal.format(one.memory_used)} of ${decimal.format(one.memory)}`, { number: true }],
  ["Cores", (one) => `${one.cores_used}%`, { number: true }],
  ["Pods", (one) => few(one.pods, (name) => name, 6), { wide: true }],
], rows));

const devices = (rows) => card("Devices", "", listing([
  ["Device", (one) => one.name],
  ["State", stateOf],
  ["Classes", (one) => one.classes.join(", ")],
  ["Used by", (one) => one.fault || few(one.pods.length ? one.pods : one.claims, (name) => name, 6), { wide: true }],
], rows));
