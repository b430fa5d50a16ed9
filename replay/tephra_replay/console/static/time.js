// The control that takes every page to a moment.

import { hrefWith, param, set } from "./address.js";
import { ask, now } from "./api.js";
import { notes, problem } from "./panel.js";

const SETTLE_MS = 300;
let when = null; // the moment that the address's `at` names
let located = "";

const stepper = (text, label, step) => el("button", { "aria-label": label, title: label, click: () => move(step) }, text);
const [earlier, later] = [stepper("‹", "Previous session", -1), stepper("›", "Next session", 1)];
const slider = el("input", { type: "range", min: 0, max: 1000, "aria-label": "Moment in the history", input: preview, change: settle });
const field = el("input", { type: "text", "aria-label": "Go to a time or session", spellcheck: "false", autocomplete: "off", focus: () => field.select(), blur: show });
const live = el("button", { class: "live", click: () => travel("") });
const share = el("button", { click: copyLink }, "Copy link");
const [place, trouble] = [el("span", { class: "remark place" }), el("div")];
field.title = "A time in UTC such as 03:12 or 2026-01-31 03:12, a time ago such as -2h, or a session number";

const form = el("form", { submit: (event) => (event.preventDefault(), travel(field.value.replace(/ UTC$/, "").trim())) }, field);
export const timeControl = el("div", { class: "time", role: "group", "aria-label": "Time" }, el("div", { class: "row" }, live, earlier, later, slider, form, place, share), trouble);

const session = () => when?.session ?? now.status.sessions.last;

function move(step) {
  const { first, last } = now.status.sessions;
  if (first <= session() + step && session() + step <= last) travel(session() + step);
}

// A log that `tephra schedule` wrote has one time for all its sessions.
function scale() {
  const { first, first_us: firstUs, last, last_us: lastUs } = now.status.sessions;
  const endUs = Math.max(lastUs, now.status.health?.now_us ?? 0);
  return lastUs - firstUs < 1e6 ? { low: first, high: last, isTime: false } : { low: firstUs, high: endUs, isTime: true };
}

function slid() {
  const { low, high, isTime } = scale();
  const value = low + ((high - low) * slider.value) / 1000;
  return isTime ? `${iso(value / 1000).slice(0, 19)}Z` : String(Math.round(value));
}

let sliding = null;

function preview() {
  clearTimeout(sliding);
  sliding = true;
  field.value = slid().replace("T", " ").replace("Z", " UTC");
  slider.setAttribute("aria-valuetext", field.value);
}

function settle() {
  sliding = setTimeout(() => travel(slider.value === slider.max ? "" : slid()).finally(() => (sliding = null)), SETTLE_MS);
}

// Goes to a moment. The address gets an absolute time or session number, so the link means the same tomorrow.
async function travel(at) {
  try {
    when = at === "" ? null : await ask("moment", { at: String(at) });
  } catch (error) {
    return trouble.replaceChildren(problem(error.message.replace(/^at: /, "")));
  }
  located = when?.at ?? "";
  trouble.replaceChildren(...notes((when?.notes ?? []).map((text) => text.replace(/^at: /, ""))));
  set({ at: located });
  show(true);
}

async function copyLink() {
  const nowUs = now.status.health?.now_us; // a time, unlike a number, means the same after Redis has lost its log
  const address = new URL(hrefWith({ at: param("at") || (nowUs ? iso(nowUs / 1000) : session()) }), location).href;
  try {
    await navigator.clipboard.writeText(address);
    share.textContent = "Copied";
    setTimeout(() => (share.textContent = "Copy link"), 1500);
  } catch {
    prompt("This link shows the page at this moment:", address); // a page without HTTPS has no clipboard
  }
}

export function showTime() {
  if (param("at") !== located && now.status.sessions) {
    [when, located] = [null, param("at")];
    trouble.replaceChildren();
    if (located) ask("moment", { at: located }).then(adopt.bind(null, located), () => {}); // the page shows the error
  }
  show();
}

function adopt(at, found) {
  if (at !== param("at")) return;
  [when, located] = [found, found.at];
  if (found.at !== at) set({ at: found.at, offset: param("offset") }, { replace: true });
  show();
}

function show(isAsked) {
  const { sessions, health } = now.status;
  const isPast = Boolean(param("at"));
  timeControl.classList.toggle("past", isPast);
  timeControl.hidden = !sessions;
  if (!sessions) return;
  live.textContent = now.status.live ? "Live" : "End";
  live.setAttribute("aria-pressed", !isPast);
  live.classList.toggle("following", now.status.live && !now.status.problem);
  earlier.setAttribute("aria-disabled", session() <= sessions.first);
  later.setAttribute("aria-disabled", session() >= sessions.last);
  place.textContent = isPast && !when ? "" : `session ${decimal.format(session())}${isPast ? ` of ${decimal.format(sessions.last)}` : ""}`;
  if (sliding && isAsked !== true) return;
  const timeUs = when?.time_us ?? health?.now_us ?? sessions.last_us;
  const { low, high, isTime } = scale();
  slider.value = when && high > low ? (1000 * ((isTime ? timeUs : when.session) - low)) / (high - low) : 1000;
  const text = isPast && !when ? param("at") : `${dateTime(timeUs / 1000)} UTC`;
  slider.setAttribute("aria-valuetext", text);
  if (document.activeElement !== field || isAsked === true) field.value = text;
}

addEventListener("pick", (event) => travel(`${iso(event.detail).slice(0, 19)}Z`));
