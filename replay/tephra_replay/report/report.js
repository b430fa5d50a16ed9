// The report's two widgets: the chart and list of evictions, discards and refusals, and the search for a job's timeline.
// Texts come as indexes into `data.texts`, and rows as flat lists of numbers. Only what is on screen becomes elements.

const [EVENT_FIELDS, LINE_FIELDS] = [7, 7];
const [EVENT_ROWS, JOB_ROWS, STORY_ROWS] = [5, 50, 200];
let openJob = () => {};

const rowsOf = (flat, width) => Array.from({ length: flat.length / width }, (_, i) => flat.slice(i * width, (i + 1) * width));
const when = (offset) => el("time", {}, dateTime(data.start_ms + offset));

function jobLink(index) {
  return index < 0 ? "" : el("button", { class: "link", click: () => openJob(index) }, data.jobs[index].name);
}

// Shows `first` items, and twice as many after each click.
function paged(items, first, draw) {
  const holder = el("div");
  (function show(count) {
    const click = () => show(2 * count + 10);
    const more = count < items.length && el("button", { class: "more", click }, `${decimal.format(items.length - count)} more`);
    holder.replaceChildren(...[draw(items.slice(0, count)), more].filter(Boolean));
  })(first);
  return holder;
}

widgets.setbacks = ({ events, lanes, texts, axis, extent, start_ms: start }) => {
  if (!events.length) return el("p", { class: "remark" }, "Nothing was evicted, discarded or refused.");
  const all = rowsOf(events, EVENT_FIELDS).map(([time, session, lane, job, preemptor, pod, text]) => (
    { x: axis === "time" ? start + time : session, time, session, lane, job, preemptor, pod, text }
  )).sort((a, b) => a.x - b.x);
  const rows = lanes.map(([name, color], index) => (
    { name, index, color: colorOf(color), xs: all.filter((event) => event.lane === index).map((event) => event.x) }
  ));
  const families = ["All", ...new Set(lanes.map(([name]) => name.split(":")[0]))];
  let family = families.includes("Evict") ? "Evict" : "All";
  const list = el("div", { id: "setbacks" });
  const cells = (event) => [
    when(event.time), event.session, badge(rows[event.lane].name, rows[event.lane].color), jobLink(event.job),
    jobLink(event.preemptor), [texts[event.pod] && el("span", { class: "name" }, `${texts[event.pod]}: `), texts[event.text]],
  ];

  function refresh() {
    const [low, high] = zoom.range ?? [-Infinity, Infinity];
    const wanted = rows.map((row) => family === "All" || row.name.startsWith(family));
    const shown = all.filter((event) => wanted[event.lane] && low <= event.x && event.x <= high);
    const buttons = families.map((name) => {
      const click = () => ((family = name), refresh());
      return el("button", { "aria-pressed": name === family, click }, name);
    });
    const header = ["Time (UTC)", "Session", "Event", "Job", "Preemptor", "Detail"];
    list.replaceChildren(
      el("div", { class: "options" }, buttons, remark(`${counted(shown.length, "event")}${zoom.range ? " in the zoomed range" : ""}`)),
      paged(shown, EVENT_ROWS, (some) => table(header, some.map(cells))),
    );
  }

  zoom.watch(refresh);
  refresh();
  const sorted = [...rows].sort((a, b) => b.name.startsWith("Evict") - a.name.startsWith("Evict") || a.name.localeCompare(b.name));
  return el("div", {}, timeline("Evictions, discards and refusals", axis, extent, sorted), list);
};

function storyRow([line, ...rest]) {
  const click = () => row.replaceWith(...runsAfter(line, rest));
  const what = eventBadge(line);
  const more = rest.length > 0 && [" ", el("button", { class: "link", click }, `and ${rest.length} more`)];
  const subject = line.pod ? [line.name, line.node && ` on ${line.node}`, more] : [];
  const cells = [
    when(line.time), line.session, [what, line.role === "cause" && remark(" (cause)")],
    [subject.length > 0 && el("div", {}, subject), line.text && el("div", { class: subject.length ? "name" : "" }, line.text)],
  ];
  const row = el("tr", { class: line.role }, cells.map((cell) => el("td", {}, cell)));
  return row;
}

function runsAfter(line, rest) {
  const tail = rest.slice(STORY_ROWS);
  return [...[line, ...rest.slice(0, STORY_ROWS)].map((one) => [one]), ...(tail.length ? [tail] : [])].map(storyRow);
}

function story(job) {
  const { texts } = data;
  const lines = rowsOf(job.lines, LINE_FIELDS).map(([time, session, ...indexes]) => {
    const [role, type, name, node, text] = indexes.map((index) => texts[index]);
    return { time, session, role, type, name, node, text, pod: name !== job.name };
  });
  const facts = [job.queue && `queue ${job.queue}`, job.state, job.waited_s >= 1 && `waited ${duration(job.waited_s)}`];
  const draw = (runs) => {
    const made = table(["Time (UTC)", "Session", "Event", "Detail"], []);
    made.querySelector("tbody").append(...runs.map(storyRow));
    return made;
  };
  return [
    el("div", { class: "heading" }, el("h3", {}, job.name), remark(facts.filter(Boolean).join(" · "))),
    job.omitted > 0 && el("p", { class: "remark" }, `This list leaves out the job's first ${counted(job.omitted, "event")}. Run tephra replay story to see all events.`),
    lines.length ? paged(runsOf(lines), STORY_ROWS, draw) : el("p", { class: "remark" }, "The job had no events in this period."),
  ].filter(Boolean);
}

function searchText(job) {
  const words = new Set([job.name, job.queue, job.state]);
  for (let i = 0; i < job.lines.length; i += LINE_FIELDS) {
    const name = data.texts[job.lines[i + 4]];
    if (data.texts[job.lines[i + 2]] !== "cause" && data.texts[job.lines[i + 3]] !== "Evict") words.add(name);
  }
  return [...words].join("\n").toLowerCase();
}

widgets.jobs = ({ jobs }) => {
  const order = jobs.map((_, index) => index).sort((a, b) => jobs[b].waited_s - jobs[a].waited_s || a - b);
  const [list, pane, count] = [el("div", { id: "matches" }), el("div", { id: "story" }), el("p", { class: "remark", role: "status" })];
  const label = "Search by job, pod, queue or reason";
  const input = el("input", { type: "search", placeholder: label, "aria-label": label, input: search });
  let haystacks, chosen;

  function choose(index) {
    chosen = index;
    pane.replaceChildren(...(index === undefined ? [] : story(jobs[index])));
    pane.scrollTop = 0;
    for (const button of list.querySelectorAll(".job")) button.setAttribute("aria-current", button.value === String(index));
  }

  function entry(index) {
    const job = jobs[index];
    const facts = [job.state, job.waited_s >= 1 && `waited ${duration(job.waited_s)}`, job.evictions && `${counted(job.evictions, "pod")} evicted`];
    const attributes = { class: "job", value: index, "aria-current": index === chosen, click: () => choose(index) };
    return el("button", attributes, el("b", {}, job.name), remark(facts.filter(Boolean).join(" · ")));
  }

  function search() {
    const query = input.value.trim().toLowerCase();
    const words = query.split(/\s+/).filter(Boolean);
    if (words.length) haystacks ??= jobs.map(searchText);
    const found = order.filter((index) => words.every((word) => haystacks[index].includes(word)));
    const exact = found.findIndex((index) => [query, `/${query}`].some((end) => query && jobs[index].name.toLowerCase().endsWith(end)));
    if (exact > 0) found.unshift(...found.splice(exact, 1));
    count.textContent = found.length ? `${counted(found.length, "job")}, sorted by longest wait to start` : "No job matches.";
    list.replaceChildren(paged(found, JOB_ROWS, (some) => el("div", {}, some.map(entry))));
    choose(found[0]);
  }

  const root = el("div", { class: "jobs" }, el("div", { class: "finder" }, input, count, list), pane);
  openJob = (index) => {
    input.value = jobs[index].name;
    search();
    choose(index);
    root.scrollIntoView({ block: "nearest" });
  };
  search();
  return root;
};
