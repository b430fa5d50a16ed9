// What a pasted job or an edited configuration would change. The texts go in the address's fragment, which no server sees.

import { go, param } from "./address.js";
import { now } from "./api.js";
import { panel, sentence } from "./panel.js";
import { card, counts, filters, jobLink, listing, nodeLink, pageTitle, periodMenu, phaseOf, sessionLink, sum, tiles } from "./parts.js";

const EXAMPLE = `apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: trial, namespace: NAMESPACE}
spec:
  queue: default
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              image: trainer
              resources: {limits: {nvidia.com/gpu: 4}}
`;

const asked = (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
const drafts = {}; // they outlast a visit to another page

function editor(label, text, hint) {
  const input = () => (drafts[label] = [location.hash, area.value]);
  const area = el("textarea", { "aria-label": label, rows: 16, spellcheck: "false", placeholder: hint, input });
  return Object.assign(area, { value: drafts[label] && [drafts[label][0], ""].includes(location.hash) ? drafts[label][1] : text });
}

export function whatIfPage() {
  const mayConfigure = !now.status.namespaces;
  const manifests = editor("Manifests", asked("manifests"), "A job, or any other objects that scheduling reads, as YAML or JSON");
  const config = editor("Configuration", asked("config"), "");
  let [logged, runs] = [null, 0];
  const edited = () => (config.value === logged ? "" : config.value);
  const loaded = panel(() => mayConfigure && ["config", {}], (text) => {
    if (!edited()) config.value = text;
    logged = text;
  }, { everyS: 10, loading: "" });

  function run(what) {
    runs += 1;
    const texts = Object.entries({ run: what, manifests: what === "next" ? manifests.value : "", config: what === "next" ? edited() : config.value });
    go(`${location.pathname}${location.search}#${new URLSearchParams(texts.filter(([, text]) => text))}`);
  }

  const once = { everyS: Infinity, watch: () => runs, loading: "Running sessions…" };
  const next = panel(() => asked("run") === "next" && ["what-if", {}, { manifests: asked("manifests"), config: asked("config") }], supposed, once);
  const past = panel(() => asked("run") === "history" && ["what-if/history", { since: param("since") }, { config: asked("config") }], compared, once);
  const example = () => (manifests.value = EXAMPLE.replace("NAMESPACE", now.status.namespaces?.[0] ?? "default"));
  return [
    pageTitle("What if", remark("This runs on a copy of the cluster at the chosen moment. Nothing is written.")),
    el("div", { class: "editors" },
      card("Paste a job", el("button", { class: "link", click: example }, "Insert an example"), manifests),
      mayConfigure && card("Edit the configuration", el("button", { class: "link", click: () => (config.value = logged) }, "Reset"), config, loaded)),
    el("section", { class: "actions" },
      el("button", { class: "primary", click: () => run("next") }, "Run the next sessions"),
      mayConfigure && filters(el("button", { click: () => run("history") }, "Decide the past again with this configuration"), periodMenu("-1h"))),
    next, past,
  ];
}

function supposed({ jobs, counts: made, decisions }) {
  const count = (type) => decimal.format(made[type] ?? 0);
  const total = sum(Object.values(made));
  return [
    el("section", {}, tiles(["Pods bound", count("Bind")], ["Pods evicted", count("Evict")], ["Pods pipelined", count("Reserve"), "they start once the evicted pods have terminated"])),
    jobs.length > 0 && card("Your jobs", "", listing([
      ["Job", ({ job }) => job.name], ["State", ({ job }) => phaseOf(job)], ["Pods", ({ job }) => counts(job.pods)],
      ["Why it would wait", ({ message }) => message && sentence(message), { wide: true }],
    ], jobs)),
    card("What would be decided", remark(total > decisions.length ? `These are the first ${decisions.length} of ${decimal.format(total)} decisions. Evictions are listed first.` : ""), listing([
      ["Decision", ({ decision }) => eventBadge({ type: decision.type, role: "decision" })],
      ["Object", ({ decision }) => (decision.type === "Evict" ? [decision.pod, " of ", jobLink(decision.job)] : decision.pod ?? decision.job)],
      ["Node", ({ decision }) => nodeLink(decision.node)],
      ["Detail", ({ text }) => text, { wide: true }],
    ], decisions, "Nothing would be decided: the cluster would stay as it is.")),
  ];
}

function outcomeOf(decision) {
  if (!decision) return remark("none");
  if (!decision.node) return [decision.phase, decision.reason && `, ${decision.reason}`];
  return [nodeLink(decision.node), decision.destination && [" to ", nodeLink(decision.destination)], decision.for_job && [", for ", jobLink(decision.for_job)]];
}

function compared(found, when) {
  const sessions = found.last_session - found.first_session + 1;
  const column = (title, field) => [title, ([, totals]) => decimal.format(totals[field]), { number: true }];
  const { sooner } = found;
  return [
    card(`${decimal.format(found.sessions_changed)} of ${counted(sessions, "session")} would have differed`, "", el("p", { class: "remark" }, found.held_fixed),
      listing([["Decision", ([type]) => type], column("Recorded", "recorded"), column("Added", "added"), column("Dropped", "dropped"), column("Changed", "changed")], Object.entries(found.totals)),
      sooner.bound_later > 0 && el("p", {}, `${counted(sooner.bound_later, "pod")} could have been bound sooner, by a median of ${duration(sooner.median_us / 1e6)}.`)),
    found.changes.length > 0 && card("The first difference for each pod or job", "", listing([
      ["Time", (one) => sessionLink(one, when)], ["Decision", (one) => one.type], ["Object", (one) => one.name, { wide: true }],
      ["Recorded", (one) => outcomeOf(one.recorded)], ["With this configuration", (one) => outcomeOf(one.alternative)],
    ], found.changes)),
  ];
}
