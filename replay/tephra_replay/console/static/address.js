// The page's address, which determines everything that the page shows.

import { queryOf } from "./api.js";

const CARRIED = ["at", "resource"];

export const changes = new EventTarget();
export const pageName = () => location.pathname.split("/").at(-1);
export const param = (name) => new URLSearchParams(location.search).get(name) ?? "";
export const params = (...names) => Object.fromEntries(names.map((name) => [name, param(name)]));

// The address of another page, at the same moment.
export const href = (page, given = {}) => `./${page}${queryOf({ ...given, ...params(...CARRIED.filter((name) => !(name in given))) })}`;

// The address of this page, with some parameters changed.
export function hrefWith(given) {
  return `./${pageName()}${queryOf({ ...Object.fromEntries(new URLSearchParams(location.search)), ...given })}${location.hash}`;
}

export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  changes.dispatchEvent(new Event("change"));
}

export const set = (given, how) => go(hrefWith({ offset: "", ...given }), how);

addEventListener("popstate", () => changes.dispatchEvent(new Event("change")));
addEventListener("click", (event) => {
  const link = event.target.closest?.('a[href^="./"]');
  if (!link || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
});
