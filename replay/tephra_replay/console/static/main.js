// The frame around the pages: signing in, the menu, the banner, and the polling that keeps all of it live.

import { changes, href, pageName, param } from "./address.js";
import { ask, now, token } from "./api.js";
import { evictionsPage } from "./evictions.js";
import { faults } from "./health.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { nodePage } from "./node.js";
import { nodesPage } from "./nodes.js";
import { overviewPage } from "./overview.js";
import { notes, problem, refreshPanels, sentence } from "./panel.js";
import { empty } from "./parts.js";
import { queuePage, queuesPage } from "./queues.js";
import { showTime, timeControl } from "./time.js";
import { usagePage } from "./usage.js";
import { whatIfPage } from "./what-if.js";

const POLL_EVERY_MS = 400;
const PAGES = {
  "": ["Overview", overviewPage],
  queues: ["Queues", queuesPage],
  jobs: ["Jobs", jobsPage],
  nodes: ["Nodes", nodesPage],
  evictions: ["Evictions", evictionsPage],
  usage: ["Usage", usagePage],
  "what-if": ["What if", whatIfPage],
};
const DETAILS = { queue: queuePage, job: jobPage, node: nodePage };

const main = fill(document.querySelector("main"), { tabindex: -1 }, []);
const links = Object.entries(PAGES).map(([page, [title]]) => el("a", { "data-page": page }, title));
const [cluster, user, banner] = [el("span", { class: "cluster" }), el("span", { class: "user" }), el("div", { class: "banner" })];
const bar = el("header", { class: "bar" }, el("b", { class: "brand" }, "Tephra"), cluster, el("nav", { "aria-label": "Pages" }, links), user);
const skip = el("button", { class: "skip", click: () => main.focus() }, "Skip to the content");
let shown = null;

function showPage(addressChanged) {
  const page = pageName();
  for (const link of links) {
    link.href = href(link.dataset.page);
    link.setAttribute("aria-current", [page, `${page}s`].includes(link.dataset.page) && "page");
  }
  const wanted = JSON.stringify([page, param("name"), Boolean(now.status.sessions)]);
  if (wanted !== shown) {
    const [title, build] = PAGES[page] ?? [param("name"), DETAILS[page]];
    document.title = `${visible(title)} · ${visible(now.status.name)} · Tephra`;
    zoom.set(null);
    tip.hidden = true;
    main.replaceChildren(...[now.status.sessions ? build() : nothingYet(title)].flat(Infinity).filter(Boolean));
    main.removeAttribute("aria-busy");
    if (shown && addressChanged) scrollTo(0, 0), main.focus({ preventScroll: true });
    shown = wanted;
  }
  showTime();
  refreshPanels(addressChanged);
}

const nothingYet = (title) => [el("h1", {}, title), el("section", { class: "card" }, empty(sentence(now.status.problem ?? "the console is reading the log")))];

function showBanner(text, remarks = []) {
  const wanted = JSON.stringify([text, remarks]);
  if (banner.dataset.shown !== wanted) banner.replaceChildren(...[text && problem(text), ...notes(remarks)].filter(Boolean));
  banner.dataset.shown = wanted;
}

function showStatus() {
  const { name, sessions, problem: cause, authentication } = now.status;
  cluster.textContent = visible(name);
  const stale = cause && sessions && `Not live: ${sentence(cause)} The pages show session ${sessions.last}, from ${dateTime(sessions.last_us / 1000)} UTC, until the console can read the log again.`;
  showBanner(stale || (sessions && faults().join(" ")), now.status.notes);
  if (authentication !== "none" && !user.firstChild) {
    const signOut = el("button", { click: () => (token.clear(), location.reload()) }, "Sign out");
    fill(user, {}, [authentication === "kubernetes" && remark(now.status.user), signOut]);
  }
}

function signIn(error) {
  const [field, stays] = [el("input", { type: "password", required: "", autocomplete: "off", pattern: "[ -~]+" }), el("input", { type: "checkbox" })];
  const submit = (event) => (event.preventDefault(), token.clear(), token.set(field.value.trim(), stays.checked), location.reload());
  const form = el("form", { class: "card sign-in", submit },
    el("h1", {}, "Sign in to Tephra"),
    el("p", { class: "remark" }, "Paste your Kubernetes token, or the token that this console's operator gave you."),
    (token.get() || error.status === 403) && problem(error.message),
    el("label", {}, "Token", field), el("label", { class: "check" }, stays, "Stay signed in on this browser"),
    el("button", { class: "primary" }, "Sign in"));
  document.body.replaceChildren(el("main", {}, form));
  field.focus();
}

// The chart library is several megabytes, so it is loaded after the text of the page.
const loadChartLibrary = () => document.head.append(el("script", { src: "static/plotly.js", load: drawCharts }));

async function poll() {
  try {
    if (!document.hidden || !now.status) now.status = await ask("status");
    if (!bar.isConnected) main.before(skip, el("div", { class: "top" }, bar, timeControl), banner), main.after(tip, unzoom);
    showStatus();
    showPage(false);
  } catch (error) {
    if ([401, 403].includes(error.status)) return signIn(error);
    if (!("status" in error)) reportError(error);
    if (!banner.isConnected) main.before(banner);
    showBanner(`Not live: ${error.message}. Trying again.`);
  }
  setTimeout(poll, POLL_EVERY_MS);
}

changes.addEventListener("change", () => now.status && showPage(true));
addEventListener("popstate", () => now.status && ((shown = ""), showPage(true))); // the filters show the address again
addEventListener("keydown", (event) => {
  const box = event.key === "/" && !event.target.matches("input, textarea, select") && main.querySelector("input[type=search]");
  if (box) event.preventDefault(), box.focus();
});
new MutationObserver((_, observer) => main.querySelector(".plot") && (observer.disconnect(), setTimeout(loadChartLibrary, 50)))
  .observe(main, { childList: true, subtree: true });
poll();
