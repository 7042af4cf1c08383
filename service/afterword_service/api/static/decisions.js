// What can be done with a memory: correcting, forgetting, approving and rejecting it.

import { span } from "./dates.js";
import { count, fill, h, said } from "./dom.js";
import { STATUSES } from "./words.js";

// A settled card keeps its place this long, so that a second click or tap cannot reach the next one.
const SETTLING_MS = 600;

export const scopeOf = ({ tenant_id, user_id, namespace }) => ({ tenant_id, user_id, namespace: namespace || "default" });
export const statement = (content) => ({ content, zone_minutes: -new Date().getTimezoneOffset() });

export function report(screen, outcome, done) {
  if (!outcome.applied) screen.notify("Received, but not done yet. Reload the page in a minute to see it.");
  else if (outcome.memories.some((each) => each.status === "pending")) screen.notify("Saved. It awaits approval.");
  else screen.notify(outcome.refused.length ? `${done} A part of it cannot be stored, and was left out.` : done);
}

export function buttons(screen, memory, edit, changed) {
  const send = (method, suffix) => screen.call(method, `memories/${memory.id}${suffix}`, scopeOf(memory));
  const button = (tag, verb, work) => h(tag, { onclick: screen.action(work), "aria-label": `${verb}: ${memory.text}` }, verb);
  const settle = (suffix, done) => async () => {
    const [outcome] = await Promise.all([send("POST", suffix), new Promise((resolve) => setTimeout(resolve, SETTLING_MS))]);
    report(screen, outcome, done);
    await changed(memory);
  };
  const forget = async () => {
    if (!(await agreed(screen, () => send("GET", "/forget-preview")))) return;
    report(screen, await send("DELETE", ""), "Forgotten.");
    await changed(memory);
  };
  if (memory.status !== "pending") {
    return [memory.status !== "superseded" && button("button.quiet", "Correct", edit), button("button.quiet.danger", "Forget", forget)];
  }
  return [
    screen.caller.may_approve && button("button.solid", "Approve", settle("/approve", "Approved.")),
    button("button.danger", "Reject", settle("/reject", "Rejected.")),
  ];
}

// The question may lie open while a chat or another tab changes the memory. It is then asked again.
async function agreed(screen, preview) {
  const going = ({ gone }) => JSON.stringify(gone.map(({ id, text }) => [id, text]));
  let shown;
  for (let latest = await preview(); !shown || going(latest) !== going(shown); latest = await preview()) {
    const title = latest.gone.length > 1 ? `Forget these ${latest.gone.length} memories?` : "Forget this?";
    const warning = shown && h("p.held", {}, "This changed a moment ago, so nothing is forgotten yet. Check the list again.");
    if (!(await screen.ask(title, [warning, consequences(latest)], "Forget"))) return false;
    shown = latest;
  }
  return true;
}

function consequences({ gone, trimmed }) {
  const going = (memory) => h("li", {}, said(memory.text), h("span.muted", {}, STATUSES[memory.status] ?? "true now", " · ", span(memory)));
  const staying = (memory) => h("li", {}, said(memory.text), memory.sources.map(({ quote }) => h("blockquote", { dir: "auto" }, quote)));
  return [
    h("ul.sources.going", { "aria-label": "Will be forgotten" }, gone.toReversed().map(going)),
    trimmed.length > 0 && [
      h("p", {}, `The words also leave the quotes of ${count(trimmed.length, "memory that stays", "memories that stay")}:`),
      h("ul.sources", { "aria-label": "Will stay" }, trimmed.map(staying)),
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
  const save = async (content) => {
    if (content === memory.text.trim() && memory.status === "current") return close();
    report(screen, await screen.call("PATCH", `memories/${memory.id}`, scopeOf(memory), statement(content)), "Corrected.");
    close();
    await changed(memory);
  };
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
  const attributes = { required: true, maxlength: 1000, rows: 2, dir: "auto", "aria-label": "Corrected text", oninput };
  const input = h("textarea", attributes, screen.drafts.get(id) ?? text);
  oninput();
  const controls = h("div.row", {}, h("button.solid", {}, "Save"), h("button", { type: "button", onclick: close }, "Cancel"));
  return h("form.editor", { onsubmit: screen.action(() => save(input.value.trim())), onkeydown }, input, controls);
}
