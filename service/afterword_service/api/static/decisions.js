// What can be done with a memory: correcting, forgetting, approving and rejecting it.

import { fill, h, said } from "./dom.js";
import { namespaceName, scopeOf } from "./places.js";
import { address } from "./session.js";
import { count, number, span, STATUSES } from "./words.js";

// A settled card keeps its place this long, so that a second click or tap cannot reach the next one.
const SETTLING_MS = 600;
const MAX_CHARACTERS = 1000;

// In a group, support acts in the name of whoever said it, so that a correction stays theirs and is erased with them.
const actingOn = (screen, memory) => ({ ...scopeOf(memory), user_id: screen.caller.user_id ?? memory.user_id });

// A member may forget what holds their words, and correct what holds no other's. Only support approves for a group.
function rights({ user_id, may_approve }, { group, members }) {
  if (!group || !user_id) return { remove: true, correct: true, approve: may_approve };
  const remove = members.includes(user_id);
  return { remove, correct: remove && members.length === 1, approve: false };
}

// A box with a `maxlength` would cut a pasted text in silence.
export function statement(content) {
  const { length } = [...content];
  if (length <= MAX_CHARACTERS) return { content, zone_minutes: -new Date().getTimezoneOffset() };
  throw new Error(`That is too long: it has ${number(length)} characters, and a memory holds ${number(MAX_CHARACTERS)}. Shorten it, or add it in parts.`);
}

export function report(screen, outcome, done) {
  if (!outcome.applied) screen.notify("Received, but not done yet. Reload the page in a minute to see it.");
  else if (outcome.memories.some((each) => each.status === "pending")) screen.notify("Saved. It awaits approval.");
  else screen.notify(outcome.refused.length ? `${done} A part of it cannot be stored, and was left out.` : done);
}

// An action on a memory, which another tab, or an attempt whose answer was lost, may have changed first.
// `met` is the refusal which means that the memory is already as was wanted.
function decision(screen, memory, changed, { send, done, met }) {
  return screen.action(async (attempt) => {
    try {
      const outcome = await send(attempt);
      if (!outcome) return;
      report(screen, outcome, done);
    } catch (error) {
      if (![404, 409].includes(error.status)) throw error;
      screen.notify(error.reason === met ? done : error.message, { failed: error.reason !== met });
    }
    await changed(memory);
  });
}

export function buttons(screen, memory, edit, changed) {
  const call = (method, suffix) => screen.call(method, `memories/${memory.id}${suffix}`, actingOn(screen, memory));
  const button = (tag, verb, onclick) => h(tag, { onclick, "aria-label": `${verb}: ${memory.text}` }, verb);
  const settle = (suffix, done, met) => {
    const send = async () => (await Promise.all([call("POST", suffix), new Promise((resolve) => setTimeout(resolve, SETTLING_MS))]))[0];
    return decision(screen, memory, changed, { send, done, met });
  };
  const send = async (attempt) => (await agreed(screen, attempt, () => call("GET", "/forget-preview"))) && call("DELETE", "");
  const forget = decision(screen, memory, changed, { send, done: "Forgotten.", met: "unknown_memory" });
  const may = rights(screen.caller, memory);
  const approve = may.approve && button("button.solid", "Approve", settle("/approve", "Approved.", "not_pending"));
  if (memory.status === "pending") return [approve, may.remove && button("button.danger", "Reject", settle("/reject", "Rejected.", "unknown_memory"))];
  return [
    memory.only_for && approve,
    may.correct && memory.status !== "superseded" && button("button.quiet", "Correct", edit),
    may.remove && button("button.quiet.danger", "Forget", forget),
  ];
}

// The question may lie open while a chat or another tab changes the memory. It is then asked again.
async function agreed(screen, attempt, preview) {
  const going = ({ gone }) => JSON.stringify(gone.map(({ id, text }) => [id, text]));
  for (let latest = await preview(); going(latest) !== attempt.agreedTo; latest = await preview()) {
    const title = latest.gone.length > 1 ? `Forget these ${latest.gone.length} memories?` : "Forget this?";
    const warning = attempt.agreedTo && h("p.held", {}, "This changed a moment ago, so nothing is forgotten yet. Check the list again.");
    if (!(await screen.ask(title, [warning, consequences(latest)], "Forget"))) return false;
    attempt.agreedTo = going(latest);
  }
  return true;
}

function consequences({ gone, trimmed, elsewhere }) {
  const going = (memory) => h("li", {}, said(memory.text), h("span.muted", {}, STATUSES[memory.status] ?? "true now", " · ", span(memory)));
  const staying = (memory) => h("li", {}, said(memory.text), memory.sources.map(({ quote }) => h("blockquote", { dir: "auto" }, quote)));
  const place = (memory) =>
    memory.group ? namespaceName(memory.namespace) : h("a", { href: address("memories", scopeOf(memory)) }, namespaceName(memory.namespace));
  const apart = (memory) => h("li", {}, said(memory.text), h("span.muted", {}, "Kept for ", place(memory)));
  return [
    h("ul.sources.going", { "aria-label": "Will be forgotten" }, gone.toReversed().map(going)),
    trimmed.length > 0 && [
      h("p", {}, `The words also leave the quotes of ${count(trimmed.length, "memory that stays", "memories that stay")}:`),
      h("ul.sources", { "aria-label": "Will stay" }, trimmed.map(staying)),
    ],
    elsewhere.length > 0 && [
      h("p.held", {}, "The same is also kept apart elsewhere. It stays there until you forget it there too:"),
      h("ul.sources", { "aria-label": "Also kept" }, elsewhere.map(apart)),
    ],
    h("p.muted", {}, "This cannot be undone. It is remembered again only if it is said anew."),
  ];
}

// A memory's text, which `edit` turns into a form.
export function wording(screen, memory, text, changed) {
  const node = h("div.text", {}, said(text));
  const close = () => {
    screen.drafts.delete(memory.id);
    fill(node, said(text));
    node.closest(".card").querySelector(".actions button").focus({ preventScroll: true });
  };
  const send = async () => {
    const content = (screen.drafts.get(memory.id) ?? memory.text).trim();
    const unchanged = content === memory.text.trim() && memory.status === "current";
    const outcome = !unchanged && (await screen.call("PATCH", `memories/${memory.id}`, actingOn(screen, memory), statement(content)));
    close();
    return outcome;
  };
  const save = decision(screen, memory, changed, { send, done: "Corrected." });
  const open = () => fill(node, editor(screen, memory, save, close));
  const edit = () => {
    open();
    node.querySelector("textarea").focus();
    node.querySelector("textarea").select();
  };
  if (screen.drafts.has(memory.id)) open();
  return { node, edit };
}

function editor(screen, { id, text }, save, close) {
  const oninput = () => screen.drafts.set(id, input.value);
  const onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") close();
    if (event.key !== "Enter" || event.target !== input) return;
    event.preventDefault();
    input.form.requestSubmit();
  };
  const attributes = { required: true, rows: 2, dir: "auto", "aria-label": "Corrected text", oninput };
  const input = h("textarea", attributes, screen.drafts.get(id) ?? text);
  oninput();
  const controls = h("div.row", {}, h("button.solid", {}, "Save"), h("button", { type: "button", onclick: close }, "Cancel"));
  return h("form.editor", { onsubmit: save, onkeydown }, input, controls);
}
