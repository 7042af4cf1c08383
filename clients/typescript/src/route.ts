/** How a call's one object of arguments becomes a request. There is no I/O here. */

import { ApiError } from "./errors.js";

export interface Route {
  method: string;
  path: string;
  /** What the body is made of, if there is one: the other fields, or the list in `events`. */
  body?: "fields" | "events";
  /** On a route with a body, the fields that go in the URL instead. */
  query?: string[];
}

export interface CallOptions {
  signal?: AbortSignal;
  /** Such as `traceparent`. */
  headers?: Record<string, string>;
}

/** A field that the route does not know is sent all the same, so that the server refuses it by name. */
export function request(route: Route, input: object): { target: string; body: string | undefined } {
  const fields = new Map<string, unknown>(Object.entries(input).filter(([, value]) => value != null));
  const path = route.path.replace(/\{(\w+)\}/g, (_, name: string) => {
    const id = fields.get(name);
    fields.delete(name);
    // An id such as "" or ".." would turn forgetting one memory into a call of another route.
    if (typeof id === "string" && /^[\w-]+$/.test(id)) return id;
    throw new ApiError(422, "invalid_request", `\`${name}\` is not an id`);
  });

  const query = new URLSearchParams();
  for (const [name, value] of fields) {
    const inBody = route.body === "events" ? name === "events" : route.query?.includes(name) === false;
    if (inBody) continue;
    for (const each of [value].flat())
      query.append(name, each instanceof Date ? each.toISOString() : `${each}`);
    fields.delete(name);
  }
  const body = route.body === "events" ? fields.get("events") : route.body && Object.fromEntries(fields);
  return { target: query.size ? `${path}?${query}` : path, body: JSON.stringify(body, wellFormed) };
}

/** Text that was cut in the middle of an emoji would make the whole body unreadable. */
function wellFormed(name: string, value: unknown): unknown {
  return typeof value === "string" && !name.endsWith("_id") ? value.toWellFormed() : value;
}
