// Requests to the JSON API, and the user's token.

const TOKEN = "tephra-token";

export const token = {
  get: () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN),
  set: (value, stays) => (stays ? localStorage : sessionStorage).setItem(TOKEN, value),
  clear: () => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(TOKEN)),
};

// The answer of /status, which main.js keeps up to date.
export const now = { status: null };

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function queryOf(params) {
  const given = Object.entries(params).filter(([, value]) => value || value === false).map(([name, value]) => [name, String(value)]);
  return given.length ? `?${new URLSearchParams(given)}`.replaceAll("%2F", "/").replaceAll("%3A", ":") : "";
}

export async function send(view, params = {}, { body, signal } = {}) {
  const headers = { ...(token.get() && { Authorization: `Bearer ${token.get()}` }), ...(body && { "Content-Type": "application/json" }) };
  const settings = { headers, signal, ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(`api/v1/${view}${queryOf(params)}`, settings).catch((error) => {
    throw signal?.aborted ? error : new ApiError("the console's server does not answer", 0);
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(error ?? `the server responded with ${response.status} ${response.statusText}`, response.status);
}

export const ask = async (...request) => (await send(...request)).json();
