// One memory: what it says, why, how it changed, and what can be done with it.

import { action, ask, count, fill, h, notify, when } from "./dom.js";
import { call, session } from "./session.js";

const STATUS_WORDS = { superseded: "no longer true", pending: "awaits approval" };
const ORIGIN_WORDS = { user: "stated outright", agent: "noted by an agent" };
const HELD_WORDS = {
  instruction: "It is a standing instruction",
  override: "It tries to override the assistant's rules",
  hidden_text: "It contains hidden text",
  planted_action: "It asks for an action to be taken later",
  addresses_agent: "It speaks to the assistant",
  privilege: "It claims a privilege",
  steering: "It reads like an attempt to steer the assistant",
};

const scopeOf = ({ tenant_id, user_id }) => ({ tenant_id, user_id });
const said = (text) => h("p.said", { dir: "auto" }, text);

// Whoever approves a memory must see all of it, the characters that draw nothing too.
const INVISIBLE = /[\p{Cf}\p{Default_Ignorable_Code_Point}]/gu;
const spell = (character) => `⟨U+${character.codePointAt(0).toString(16).toUpperCase()}⟩`;
const shown = (memory, text) => (memory.status === "pending" ? text.replace(INVISIBLE, spell) : text);

export function report(outcome, done) {
  if (!outcome.applied) notify("Received. It will take effect shortly.");
  else if (outcome.memories.some((each) => each.status === "pending")) notify("Saved. It awaits approval.");
  else notify(outcome.refused.length ? `${done} A part was left out.` : done);
}

// `changed` is called after each action, with the id of the memory that should get the focus.
export function card(memory, changed, { inQueue = false } = {}) {
  const text = h("div.text", {}, said(shown(memory, memory.text)));
  const send = async (method, suffix, done, body) => {
    const outcome = await call(method, `memories/${memory.id}${suffix}`, scopeOf(memory), body);
    report(outcome, done);
    await changed(outcome.memories[0]?.id);
  };
  const button = (tag, verb, work) => h(tag, { onclick: action(work), "aria-label": `${verb}: ${memory.text}` }, verb);
  const forget = async () => {
    const body = [said(memory.text), h("p.muted", {}, "It is remembered again only if it is said anew.")];
    if (await ask("Forget this?", body, "Forget")) await send("DELETE", "", "Forgotten.");
  };
  const correct = (opener) => edit(text, memory, opener, (content) => send("PATCH", "", "Corrected.", { content }));
  const buttons =
    memory.status === "pending"
      ? [
          session.caller.may_approve && button("button.solid", "Approve", () => send("POST", "/approve", "Approved.")),
          button("button.danger", "Reject", () => send("POST", "/reject", "Rejected.")),
        ]
      : [
          memory.status !== "superseded" && button("button.quiet", "Correct", correct),
          button("button.quiet.danger", "Forget", forget),
        ];
  return h(
    `li.card.${memory.status}`,
    { tabindex: -1, "data-id": memory.id },
    h("div.top", {}, h("div.body", {}, text, facts(memory, inQueue)), h("div.actions", {}, buttons)),
    inQueue ? [h("p.held", {}, `${HELD_WORDS[memory.held_for] ?? "It needs approval"}.`), sources(memory)] : why(memory),
  );
}

function facts(memory, withUser) {
  return h(
    "p.meta",
    {},
    withUser && h("span.tag.user", {}, h("bdi", {}, memory.user_id)),
    h("span.tag", {}, memory.kind),
    memory.status !== "current" && h(`span.tag.${memory.status}`, {}, STATUS_WORDS[memory.status] ?? memory.status),
    memory.subject !== "user" && h("span", {}, "about ", h("bdi", {}, memory.subject)),
    span(memory),
    memory.expires_at && h("span", {}, memory.status === "expired" ? "ended " : "ends ", when(memory.expires_at)),
    ORIGIN_WORDS[memory.origin] && h("span", {}, ORIGIN_WORDS[memory.origin]),
  );
}

function span({ valid_from, valid_to }) {
  return h("span", {}, valid_to ? [when(valid_from), " to ", when(valid_to)] : ["since ", when(valid_from)]);
}

function sources(memory) {
  const quote = (source) =>
    h("li", {}, h("blockquote", { dir: "auto" }, shown(memory, source.quote)), h("span.muted", {}, when(source.timestamp, true)));
  return h("ul.sources", {}, memory.sources.map(quote));
}

function why(memory) {
  const history = h("div");
  const load = async () => {
    const inspected = await call("GET", `memories/${memory.id}`, scopeOf(memory));
    const versions = [inspected, ...inspected.history].sort((a, b) => new Date(b.valid_from) - new Date(a.valid_from));
    const step = (each) =>
      h("li", { "aria-current": each.id === inspected.id && "true" }, said(each.text), h("span.muted", {}, span(each)));
    const timeline = versions.length > 1 ? h("ol.timeline", {}, versions.map(step)) : h("p.muted", {}, "It has not changed.");
    fill(history, h("h3", {}, "How it changed"), timeline);
  };
  return h(
    "details",
    { ontoggle: (event) => event.target.open && load().catch((error) => notify(error.message, true)) },
    h("summary", {}, `Why, and history · ${count(memory.sources.length, "source")}`),
    h("div.columns", {}, h("div", {}, h("h3", {}, "What was said"), sources(memory)), history),
  );
}

function edit(holder, memory, opener, save) {
  const input = h("input", { value: memory.text, required: true, maxlength: 1000, dir: "auto", "aria-label": "Corrected text" });
  const cancel = () => {
    fill(holder, said(memory.text));
    opener.focus();
  };
  const form = h(
    "form.row",
    { onsubmit: action(() => save(input.value)), onkeydown: (event) => event.key === "Escape" && cancel() },
    input,
    h("button.solid", {}, "Save"),
    h("button", { type: "button", onclick: cancel }, "Cancel"),
  );
  fill(holder, form);
  input.focus();
  input.select();
}
