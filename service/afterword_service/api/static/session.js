// The key or token, the address bar, and requests to the API.

import { explain } from "./words.js";

const SECRET = "afterword.secret";
const BY_LINK = "afterword.link";

export const signedIn = () => sessionStorage.getItem(SECRET) !== null;
export const cameByLink = () => sessionStorage.getItem(BY_LINK) === "true";

// A key that manages tenants reaches no memory. On a server with no keys, the caller is an operator who reaches all.
export const onlyManages = (caller) => caller.operator && caller.tenant_id !== null;

export function signIn(secret, byLink = false) {
  // A header holds only ASCII. Anything else is thus sent, and refused as a wrong key.
  sessionStorage.setItem(SECRET, encodeURIComponent(secret.trim().toWellFormed()));
  sessionStorage.setItem(BY_LINK, byLink);
}

export function signOut() {
  sessionStorage.removeItem(SECRET);
  sessionStorage.removeItem(BY_LINK);
}

const search = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null && value !== ""));

export const asked = () => Object.fromEntries(new URLSearchParams(location.search));
export const address = (view, fields) => `?${search(fields)}#${view}`;

export function go(view, fields) {
  history.pushState(null, "", address(view, fields));
  dispatchEvent(new PopStateEvent("popstate"));
}

// Writes wait up to 30 seconds on the server, and an erasure then scrubs files.
const PATIENCE_MS = { GET: 30_000, DELETE: 180_000 };

// A failure has a `message` for people, and a `status`, which is 0 if nothing answered.
export async function request(method, path, query = {}, body) {
  const headers = { "Content-Type": "application/json" };
  if (signedIn()) headers.Authorization = `Bearer ${sessionStorage.getItem(SECRET)}`;
  const signal = AbortSignal.timeout(PATIENCE_MS[method] ?? 60_000);
  const response = await fetch(`v1/${path}?${search(query)}`, { method, headers, signal, body: JSON.stringify(body) }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  const status = response && !response.ok ? response.status : 0;
  throw Object.assign(new Error(explain(status, answer?.reason)), { status, passing: status === 0 || status >= 429 });
}
