// A part of a page that shows the answer of one view, and keeps it up to date.

import { param } from "./address.js";
import { ApiError, ask, now } from "./api.js";

const RETRY_AFTER_MS = 2000;
const TRANSIENT_STATUSES = [0, 429, 500, 503];
const IDLE_REFRESH_MS = 30_000; // ages and GPU-hours grow even when no session runs
const REST_FACTOR = 10; // a slow view that is left open keeps a core busy a tenth of the time
const panels = new Set();

// Capitalizes a message and ends it with a full stop. A name at the start keeps its case.
export const sentence = (text) => `${text.replace(/^[a-z](?=[a-z']*[ :;,]|[a-z]*$)/, (c) => c.toUpperCase())}${/[.?!]$/.test(text) ? "" : "."}`;
export const problem = (text) => el("p", { class: "problem", role: "alert" }, sentence(text));
export const notes = (texts) => texts.map((text) => el("p", { class: "note" }, sentence(text)));

// `request()` gives the view, its parameters and perhaps a body, or nothing to show nothing. `draw(data, when)` gives the
// content. A slow view is asked again only every `everyS` seconds, or when `watch()` gives something else.
// `further(data)` may give the parameters of a second, fuller request, whose answer replaces the first.
export function panel(request, draw, { everyS = 0, watch = () => "", further = () => null, loading = "Loading…" } = {}) {
  const root = el("div", { class: "panel" });
  let asked, answer, drawn, running, failure;

  function show() {
    const text = JSON.stringify([answer, failure?.message, location.search], (name, value) => (name === "when" ? Math.floor(value.time_us / 3e7) : value));
    if (text === drawn) return;
    drawn = text;
    const alert = failure && problem(failure.message);
    const isSaid = alert && [...document.querySelectorAll("[role=alert]")].some((other) => !root.contains(other) && other.textContent === alert.textContent);
    const content = [!isSaid && alert, answer && [draw(answer.data, answer.when), notes(answer.notes)]];
    keepingFocus(root, () => root.replaceChildren(...content.flat(Infinity).filter(Boolean)));
  }

  async function load(wanted, [view, params, body]) {
    running?.abort();
    const { signal } = (running = new AbortController());
    const isNew = wanted.key !== asked?.key;
    asked = { ...wanted, beganMs: performance.now() };
    root.setAttribute("aria-busy", true);
    root.classList.toggle("outdated", isNew);
    if (!root.firstChild) root.append(el("p", { class: "remark loading" }, loading));
    try {
      for (let more = {}; more; more = Object.keys(more).length ? null : further(answer.data)) {
        [answer, failure] = [await ask(view, { ...params, ...more, at: param("at") }, { body, signal }), null];
        root.classList.remove("outdated");
        if (isNew || !hasSelection(root)) show();
      }
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) reportError(error);
      [answer, failure] = [root.classList.contains("outdated") ? null : answer, error];
      show();
    }
    [running, asked.endedMs] = [null, performance.now()];
    root.classList.remove("outdated");
    root.removeAttribute("aria-busy");
  }

  function isDue(wanted) {
    const ageMs = performance.now() - asked.endedMs;
    if (failure && TRANSIENT_STATUSES.includes(failure.status)) return ageMs > RETRY_AFTER_MS;
    if (wanted.watched !== asked.watched) return true;
    if (param("at") || !now.status.live || failure) return false;
    const restMs = everyS && REST_FACTOR * (asked.endedMs - asked.beganMs);
    return ageMs > Math.max(1000 * everyS, restMs, wanted.session === asked.session ? IDLE_REFRESH_MS : 0);
  }

  root.refresh = (addressChanged) => {
    const parts = request();
    if (!parts) return root.stop(), root.replaceChildren();
    const key = JSON.stringify([parts, param("at")]);
    const wanted = { key, session: now.status.sessions?.last, watched: JSON.stringify(watch()) };
    if (key !== asked?.key || (!running && isDue(wanted))) load(wanted, parts);
    else if (addressChanged && answer) show();
  };
  root.stop = () => {
    running?.abort();
    root.removeAttribute("aria-busy");
    asked = answer = drawn = running = failure = null;
  };
  panels.add(root);
  return root;
}

export function refreshPanels(addressChanged = false) {
  for (const root of panels) {
    if (root.isConnected) root.refresh(addressChanged);
    else root.stop(), panels.delete(root);
  }
}

const hasSelection = (root) => !getSelection().isCollapsed && root.contains(getSelection().anchorNode);

// A redraw must not move the keyboard focus, close an open section, or scroll a table back.
function keepingFocus(root, redraw) {
  const nameOf = (element) => element.dataset.key ?? `${element.getAttribute("href")} ${element.textContent}`;
  const alike = (name) => [...root.querySelectorAll("a, button, summary")].filter((element) => nameOf(element) === name);
  const focused = root.contains(document.activeElement) && nameOf(document.activeElement);
  const place = focused && alike(focused).indexOf(document.activeElement);
  const opened = [...root.querySelectorAll("details[open] > summary")].map(nameOf);
  const scrolled = [...root.querySelectorAll(".scroll")].map((element) => element.scrollLeft);
  redraw();
  for (const summary of opened.flatMap(alike)) summary.parentElement.open = true;
  scrolled.forEach((left, index) => left && root.querySelectorAll(".scroll")[index]?.scrollTo(left, 0));
  if (focused) (alike(focused)[place] ?? alike(focused)[0])?.focus({ preventScroll: true });
}
