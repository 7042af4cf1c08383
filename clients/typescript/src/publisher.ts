/**
 * Publishing turns without waiting for the network.
 *
 * - Each event is either acknowledged by the server or handed to `onUnsent`, once.
 * - Events go out in order, with the id and the time that they got on entry, so a retry adds nothing.
 * - An edit or a delete is retried for as long as the publisher is open. With no `onUnsent`, `close` rejects
 *   if one was not acknowledged.
 * - The buffer is in memory: what it holds when the process is killed is lost.
 */

import type { Client } from "./client.js";
import { ApiError } from "./errors.js";
import type { Schemas } from "./generated.js";

type Event = Schemas["Event"];
type Problem = Pick<Unsent, "reason" | "detail">;
type Waiting = { event: Event; bytes: number; giveUpAt: number };

const BATCH_EVENTS = 500;
const BATCH_BYTES = 4 * 2 ** 20;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;

/** Whose turns they are. The same object can be spread into a read. */
export interface Scope {
  tenant_id: string;
  user_id: string;
  namespace?: string;
  /** The group in which the user speaks. */
  group?: string;
}

export interface TurnOptions {
  /** Give your own, to edit or delete the turn later. */
  turn_id?: string;
  name?: string;
  /** As text it may carry the user's offset from UTC, by which "tomorrow" is dated. */
  timestamp?: Date | string;
  tags?: Record<string, string>;
}

/** An event that was not acknowledged. It may have arrived, and is safe to give to `Client.publish` later. */
export interface Unsent {
  event: Event;
  /** `buffer_full`, `too_large`, `closed`, `failed`, or the reason of the client's error or the server's refusal. */
  reason: string;
  detail: string;
}

export interface PublisherOptions {
  /** It gets the event unredacted, and `close` waits for it. By default only the reason is logged. */
  onUnsent?: (unsent: Unsent) => unknown;
  /** 10,000 by default. Edits and deletes have twice the room. */
  maxEvents?: number;
  /** 32 MiB by default. */
  maxBytes?: number;
  /** How long an outage may last before other events are given up. 300,000 by default. */
  retryMs?: number;
}

/** Edits or deletes did not reach the server, so their old text is still remembered. */
export class NotTakenBack extends Error {
  override readonly name = "NotTakenBack";
  // Private, so that logging the error does not print users' text.
  readonly #events: Event[];

  constructor(events: Event[]) {
    super(`${events.length} edits or deletes were not sent; give \`events\` to \`Client.publish\``);
    this.#events = events;
  }

  get events(): Event[] {
    return this.#events;
  }
}

/** One serves all the chats of a process. Each method returns at once, with false if the event was not queued. */
export class BufferedPublisher {
  /** Counts of events. With `waiting` they add up to all that were given. */
  sent = 0;
  unsent = 0;

  readonly #client: Client;
  readonly #options: Required<Omit<PublisherOptions, "onUnsent">> & PublisherOptions;
  readonly #queue: Waiting[] = [];
  readonly #closed = new AbortController();
  readonly #reporting = new Set<Promise<void>>();
  readonly #notTakenBack: Event[] = [];
  #bytes = 0;
  #lastMicros = 0;
  #sending: Promise<void> | undefined;

  constructor(client: Client, options: PublisherOptions = {}) {
    const { onUnsent, maxEvents = 10_000, maxBytes = 32 * 2 ** 20, retryMs = 300_000 } = options;
    this.#client = client;
    this.#options = { onUnsent, maxEvents, maxBytes, retryMs };
  }

  get waiting(): number {
    return this.#queue.length;
  }

  addTurn(
    scope: Scope,
    session_id: string,
    role: string,
    content: string,
    options: TurnOptions = {},
  ): boolean {
    const { turn_id, name, timestamp, tags } = options;
    return this.#enter(scope, {
      session_id,
      turn_id: turn_id || crypto.randomUUID(),
      role,
      name,
      content,
      timestamp: timestamp instanceof Date ? timestamp.toISOString() : timestamp,
      memory_tags: tags && { ...tags },
    });
  }

  /** A new text for a turn, or a regenerated reply. With `memory` false, neither text is remembered. */
  editTurn(
    scope: Scope,
    session_id: string,
    turn_id: string,
    role: string,
    content: string,
    { memory = true } = {},
  ): boolean {
    return this.#enter(scope, { type: "edit", session_id, turn_id, role, content, memory });
  }

  deleteTurn(scope: Scope, session_id: string, turn_id: string): boolean {
    // The server refuses an empty id, whereas none would mean the whole session.
    return this.#enter(scope, { type: "delete", session_id, turn_id: turn_id ?? "" });
  }

  /** Takes back every turn of a session so far. */
  deleteSession(scope: Scope, session_id: string): boolean {
    return this.#enter(scope, { type: "delete", session_id, memory_all: true });
  }

  /** Seals the session's window, as before a context compaction. */
  flushSession(scope: Scope, session_id: string): boolean {
    return this.#enter(scope, { type: "flush", session_id, turn_id: crypto.randomUUID() });
  }

  closeSession(scope: Scope, session_id: string): boolean {
    return this.#enter(scope, { type: "close", session_id, turn_id: crypto.randomUUID() });
  }

  /** Merges another user id into the account. The client needs a tenant's key. */
  merge({ tenant_id, user_id }: Scope, from_user_id: string): boolean {
    return this.#enter({ tenant_id, user_id }, { type: "merge", from_user_id });
  }

  /** Waits until each event has been sent or reported. False if some still wait. */
  async drain(timeoutMs = 10_000): Promise<boolean> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const late = new Promise((resolve) => {
      timer = setTimeout(resolve, Math.min(timeoutMs, 2 ** 31 - 1));
    });
    await Promise.race([this.#sending, late]);
    clearTimeout(timer);
    return !this.waiting;
  }

  /** Drains, and reports what is left. Node runs it when the process has nothing else to do, but not on a signal. */
  async close(timeoutMs = 10_000): Promise<void> {
    await this.drain(timeoutMs);
    this.#giveUp();
    await Promise.all(this.#reporting);
    if (this.#notTakenBack.length) throw new NotTakenBack(this.#notTakenBack.splice(0));
  }

  readonly #closeAtEnd = () => void this.close();

  readonly #giveUp = () => {
    this.#closed.abort();
    this.#watchExit("off");
    this.#fail(this.waiting, { reason: "closed", detail: "the publisher was closed first" });
  };

  #watchExit(how: "on" | "off"): void {
    globalThis.process?.[how]?.("beforeExit", this.#closeAtEnd);
    globalThis.process?.[how]?.("exit", this.#giveUp);
  }

  #enter({ tenant_id, user_id, namespace, group }: Scope, fields: Event): boolean {
    const whose = { tenant_id, user_id, memory_namespace: namespace, memory_group: group };
    const event = { ...whose, ...fields, timestamp: fields.timestamp ?? this.#now() };
    const bytes = new TextEncoder().encode(JSON.stringify(event)).length;
    const problem = this.#refusal(event, bytes);
    if (problem) {
      this.#report({ event, ...problem });
      return false;
    }
    const giveUpAt = takesBack(event) ? Infinity : performance.now() + this.#options.retryMs;
    this.#queue.push({ event, bytes, giveUpAt });
    this.#bytes += bytes;
    this.#sending ??= this.#sendAll();
    return true;
  }

  /** Never the same twice, since of two edits in one millisecond the later must hold. */
  #now(): string {
    this.#lastMicros = Math.max(Date.now() * 1000, this.#lastMicros + 1);
    const micros = `${this.#lastMicros % 1000}`.padStart(3, "0");
    return new Date(Math.floor(this.#lastMicros / 1000)).toISOString().replace("Z", `${micros}Z`);
  }

  #refusal(event: Event, bytes: number): Problem | undefined {
    const { maxEvents, maxBytes } = this.#options;
    const room = takesBack(event) ? 2 : 1;
    if (this.#closed.signal.aborted) return { reason: "closed", detail: "the publisher is closed" };
    if (bytes > BATCH_BYTES) return { reason: "too_large", detail: "the event has more than 4 MiB" };
    if (this.waiting >= room * maxEvents || this.#bytes + bytes > room * maxBytes) {
      return { reason: "buffer_full", detail: "the publisher's buffer is full" };
    }
    return undefined;
  }

  async #sendAll(): Promise<void> {
    this.#watchExit("on");
    // Events that are queued in one go share a request.
    await Promise.resolve();
    const { signal } = this.#closed;
    let [limit, pauseMs] = [BATCH_EVENTS, FIRST_PAUSE_MS];
    while (this.waiting) {
      const batch = this.#nextBatch(limit);
      try {
        const { rejected } = await this.#client.publish(
          { events: batch.map((each) => each.event) },
          { signal },
        );
        const problems = new Map(rejected.map(({ index, ...problem }) => [index, problem]));
        this.#settle(batch.length, (index) => problems.get(index));
        [limit, pauseMs] = [Math.min(2 * limit, BATCH_EVENTS), FIRST_PAUSE_MS];
      } catch (error) {
        if (!(error instanceof ApiError)) {
          this.#fail(batch.length, { reason: "failed", detail: "the client threw an unexpected error" });
        } else if (error.passing) {
          const inTime = batch.findIndex((each) => each.giveUpAt > performance.now());
          this.#fail(inTime < 0 ? batch.length : inTime, { reason: error.reason, detail: error.message });
          if (this.waiting) await pause((pauseMs * (1 + Math.random())) / 2);
          pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
        } else if ([400, 403, 413, 422].includes(error.status) && batch.length > 1) {
          // One event can have a whole request refused, so halve it until that one is alone.
          limit = Math.floor(batch.length / 2);
        } else {
          this.#fail(batch.length, { reason: error.reason, detail: error.message });
        }
      }
    }
    this.#watchExit("off");
    this.#sending = undefined;
  }

  /** It stays at the head of the queue until it is settled. */
  #nextBatch(limit: number): Waiting[] {
    let bytes = 0;
    return this.#queue.slice(0, limit).filter((each) => {
      bytes += each.bytes;
      return bytes <= BATCH_BYTES;
    });
  }

  #fail(count: number, problem: Problem): void {
    this.#settle(count, () => problem);
  }

  /** It finds nothing to settle if `close` took the batch while it was in flight. */
  #settle(count: number, problemAt: (index: number) => Problem | undefined): void {
    for (const [index, { event, bytes }] of this.#queue.splice(0, count).entries()) {
      this.#bytes -= bytes;
      const problem = problemAt(index);
      if (problem) this.#report({ event, ...problem });
      else this.sent += 1;
    }
  }

  #report(unsent: Unsent): void {
    this.unsent += 1;
    const { onUnsent } = this.#options;
    if (!onUnsent) {
      this.#log(unsent);
      return;
    }
    const reporting = (async () => void (await onUnsent(unsent)))()
      .catch(() => this.#log({ ...unsent, detail: `${unsent.detail}, and \`onUnsent\` threw` }))
      .finally(() => this.#reporting.delete(reporting));
    this.#reporting.add(reporting);
  }

  #log({ event, reason, detail }: Unsent): void {
    console.warn(`an event (${event.type ?? "turn"}) was not sent to Afterword (${reason}): ${detail}`);
    if (takesBack(event) && this.#notTakenBack.length < 2 * this.#options.maxEvents) {
      this.#notTakenBack.push(event);
    }
  }
}

function takesBack(event: Event): boolean {
  return event.type === "edit" || event.type === "delete";
}

/** It does not keep Node alive, so an outage cannot stop the process from reaching its end. */
function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms).unref?.());
}
