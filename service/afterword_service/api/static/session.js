// The key or token, the address bar, what Back brings again, and requests to the API.

import { explain } from "./words.js";

const SECRET = "afterword.secret";
const BY_LINK = "afterword.link";

export const signedIn = () => sessionStorage.getItem(SECRET) !== null;
export const cameByLink = () => sessionStorage.getItem(BY_LINK) === "true";

// A key that manages tenants reaches no memory. On a server with no keys, the caller is an operator who reaches all.
export const onlyManages = (caller) => caller.operator && caller.tenant_id !== null;

export function signIn(secret, byLink = false) {
  signOut();
  // A header holds only ASCII. Anything else is thus sent, and refused as a wrong key.
  sessionStorage.setItem(SECRET, encodeURIComponent(secret.trim().toWellFormed()));
  sessionStorage.setItem(BY_LINK, byLink);
}

export const signOut = () => sessionStorage.clear();

// An object whose fields are kept with this entry of the browser's history. They may hold what was typed, so they stay
// out of the address, and go at a sign-out.
export function keptHere() {
  if (!history.state) history.replaceState(Math.random(), "");
  const name = `afterword.kept.${history.state}`;
  const set = (fields, key, value) => {
    fields[key] = value;
    sessionStorage.setItem(name, JSON.stringify(fields));
    return true;
  };
  return new Proxy(JSON.parse(sessionStorage.getItem(name)) ?? {}, { set });
}

// A field whose value is a list is repeated.
function search(fields) {
  const pairs = Object.entries(fields).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== ""));
}

export const asked = () => Object.fromEntries(new URLSearchParams(location.search));
export const address = (view, fields) => `?${search(fields)}#${view}`;

export function go(view, fields, { replace = false } = {}) {
  if (replace) history.replaceState(history.state, "", address(view, fields));
  else history.pushState(null, "", address(view, fields));
  dispatchEvent(new PopStateEvent("popstate"));
}

// Writes wait up to 30 seconds on the server, and an erasure then scrubs files.
const PATIENCE_MS = { GET: 30_000, DELETE: 180_000 };

// A failure has a `message` for people, the API's `reason`, and a `status`, which is 0 if nothing answered.
export async function request(method, path, query = {}, body) {
  const headers = { "Content-Type": "application/json" };
  if (signedIn()) headers.Authorization = `Bearer ${sessionStorage.getItem(SECRET)}`;
  const signal = AbortSignal.timeout(PATIENCE_MS[method] ?? 60_000);
  const response = await fetch(`v1/${path}?${search(query)}`, { method, headers, signal, body: JSON.stringify(body) }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  const status = response && !response.ok ? response.status : 0;
  throw Object.assign(new Error(explain(status, answer?.reason)), { status, reason: answer?.reason, passing: status === 0 || status >= 429 });
}
