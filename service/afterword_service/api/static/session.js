// The key or token, whose memories are shown, and calls of the API.

const SECRET = "afterword.secret";

export const session = { caller: null, tenant_id: "", user_id: "" };

export const signedIn = () => sessionStorage.getItem(SECRET) !== null;
export const signIn = (secret) => sessionStorage.setItem(SECRET, secret.trim());
export const signOut = () => sessionStorage.removeItem(SECRET);
export const scope = () => ({ tenant_id: session.tenant_id, user_id: session.user_id });

export async function call(method, path, query = {}, body) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const headers = { "Content-Type": "application/json" };
  if (signedIn()) headers.Authorization = `Bearer ${sessionStorage.getItem(SECRET)}`;
  const request = { method, headers, body: JSON.stringify(body) };
  const response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, request).catch(() => {
    throw new Error("The server did not answer.");
  });
  const answer = await response.json().catch(() => ({ detail: `the server answered ${response.status}` }));
  if (response.ok) return answer;
  const message = response.status === 401 ? "That key or token is wrong, or has ended" : answer.detail;
  throw Object.assign(new Error(`${message[0].toUpperCase()}${message.slice(1)}.`), { status: response.status });
}

// Follows `next` until a page has `enough` items or the list ends.
export async function gather(path, name, query, enough = Infinity) {
  const items = [];
  let next = query.cursor;
  do {
    const page = await call("GET", path, { ...query, cursor: next });
    items.push(...page[name]);
    next = page.next;
  } while (next && items.length < enough);
  return { items, next };
}
