import { ApiError } from "./errors.js";
import { Routes, type Schemas } from "./generated.js";
import { type CallOptions, type Route, request } from "./route.js";

export interface ClientOptions {
  /** `http://127.0.0.1:8420` by default. */
  url?: string | undefined;
  /** A key or a token. */
  key?: string | undefined;
  /** 60,000 by default. */
  timeoutMs?: number;
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

/** A method for each route, which takes the route's parameters and body as one object. It does not retry. */
export class Client extends Routes {
  readonly #url: string;
  readonly #headers: Headers;
  readonly #timeoutMs: number;
  readonly #fetch: ClientOptions["fetch"];

  constructor({ url = "http://127.0.0.1:8420", key, timeoutMs = 60_000, fetch }: ClientOptions = {}) {
    super();
    // Checked now, or each later call would look like an outage. Neither message quotes the secret.
    if (!/^https?:\/\/[^@/]+(\/|$)/i.test(url))
      throw new TypeError("`url` must be http://HOST or https://HOST");
    if (/[^!-~]/.test(key?.trim() ?? "")) throw new TypeError("`key` holds characters that no key has");
    this.#url = new URL(url).href.replace(/\/$/, "");
    this.#headers = new Headers({ "Content-Type": "application/json" });
    if (key) this.#headers.set("Authorization", `Bearer ${key.trim()}`);
    this.#timeoutMs = timeoutMs;
    this.#fetch = fetch;
  }

  protected async call<T>(route: Route, input: object, options: CallOptions = {}): Promise<T> {
    const { target, body } = request(route, input);
    const headers = new Headers([...this.#headers, ...Object.entries(options.headers ?? {})]);
    const timeout = AbortSignal.timeout(this.#timeoutMs);
    const signal = options.signal ? AbortSignal.any([timeout, options.signal]) : timeout;
    let response: Response;
    let text: string;
    try {
      // A redirect that is followed can turn a write into a read that succeeds.
      const init = { method: route.method, headers, body, signal, redirect: "manual" } as const;
      response = await (this.#fetch ?? fetch)(this.#url + target, init);
      text = await response.text();
    } catch (cause) {
      options.signal?.throwIfAborted();
      const detail = `Afterword did not answer${timeout.aborted ? " in time" : ""}`;
      throw Object.assign(new ApiError(0, "no_answer", detail), { cause });
    }
    return answer(response, text);
  }
}

function answer<T>({ ok, status, headers }: Response, text: string): T {
  let value: (T & Partial<Schemas["Problem"]>) | undefined;
  try {
    value = JSON.parse(text);
  } catch {
    // Such as a proxy's page.
  }
  if (ok && value && typeof value === "object") return value;
  const { reason, detail } = value?.reason
    ? value
    : { reason: "unexpected_answer", detail: `the answer (${status}) is not Afterword's` };
  throw new ApiError(status, `${reason}`, `${detail}`, headers.get("X-Request-Id") ?? undefined);
}
