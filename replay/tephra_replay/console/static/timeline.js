// The timeline of a job or node.

import { param } from "./address.js";
import { panel } from "./panel.js";
import { card, filters, folded, jobLink, listing, nodeLink, periodMenu, sessionLink } from "./parts.js";

export function timelineCard(subject, watch) {
  const request = () => ["story", { ...subject, since: param("since") }];
  const rows = panel(request, (data, when) => {
    const runs = runsOf(data.rows.map((row) => ({ ...row, pod: row.kind === "Pod" }))).reverse();
    return [
      listing([
        ["Time", ([first]) => sessionLink(first, when)],
        ["Event", ([first]) => [eventBadge(first), first.role === "cause" && remark(" (cause)")]],
        ["Detail", ([first, ...rest]) => [detail(first, subject), rest.length > 0 && folded(`${first.session} ${first.type} ${first.name}`, `and ${rest.length} more`, rest.map((row) => detail(row, subject)))], { wide: true }],
      ], runs, "There were no events in this period."),
      data.omitted > 0 && el("p", { class: "remark" }, `This list leaves out ${counted(data.omitted, "older event")}. Choose an earlier moment to see more.`),
    ];
  }, { everyS: 30, watch, loading: "Reading the history…" });
  const root = card("Timeline", [remark("The newest event is first. Times are in UTC. Click a time to go to that moment."), filters(periodMenu("-24h"))], rows);
  root.classList.add("timeline");
  return root;
}

function detail(row, subject) {
  const name = row.kind === "PodGroup" ? (row.name === subject.job ? !row.text && "the PodGroup" : jobLink(row.name)) : row.kind === "Node" ? nodeLink(row.name) : row.name;
  const about = name && [name, row.node && row.node !== subject.node && [" on ", nodeLink(row.node)], row.text && ": "];
  return el("div", {}, about, el("span", { class: about ? "soft" : "" }, row.text));
}
