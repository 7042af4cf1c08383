// For operators: what became of each turn of a session, and of each claim made from it.

import { minute } from "./dates.js";
import { count, empty, field, fill, h, intro, row, said, section, submitted, table } from "./dom.js";
import { namespaceTabs } from "./entry.js";
import { asked, go } from "./session.js";
import { dollars } from "./usage.js";
import { plain, STATUSES } from "./words.js";

const TROUBLE = ["dead_lettered", "refused", "held"];

export async function trace(screen) {
  const { session_id, turn_id } = asked();
  const form = h(
    "form.fields",
    { onsubmit: submitted((fields) => go("trace", { ...screen.scope, ...fields })) },
    field("Session", { name: "session_id", value: session_id, required: true }),
    field("Turn (optional)", { name: "turn_id", value: turn_id }),
    h("button.solid", {}, "Trace"),
  );
  const answer = screen.region(() => screen.call("GET", "trace", { ...screen.scope, session_id, turn_id }).then(draw));
  const lead = "What became of each turn of a session. The turns' own text is not shown.";
  fill(screen.root, intro("Trace", lead), namespaceTabs(screen, "trace"), form, answer.node);
  if (session_id) await answer.refresh();
  else fill(answer.node, empty("Type a session's id, or follow the Trace link under a memory's quote."));
}

function draw({ turns, windows, intake_behind }) {
  const behind = intake_behind && h("p.held", {}, "Some events have not been read yet, and their turns are not listed.");
  if (!turns.length) return [behind, empty("No such turn is in the log. Check the user, the namespace and the ids. Turns also leave the log after its retention.")];
  return [
    behind,
    section("Turns", h("ol.cards", {}, turns.map(turn))),
    windows.length > 0 && section("Windows", table(["Sealed", "By", "Turns", "Extraction"], h("tbody", {}, windows.map(sealed)))),
  ];
}

const state = (word) => h(TROUBLE.includes(word) ? "span.tag.pending" : "span.tag", {}, plain(word));

function turn(each) {
  const meta = [
    h("bdi.strong", {}, each.turn_id),
    h("span", {}, each.role),
    minute(each.timestamp),
    state(each.state),
    each.repeats > 0 && h("span", {}, `${count(each.repeats, "repeat")} skipped`),
    each.dead_letter_id && h("span", {}, "dead letter ", h("code", {}, each.dead_letter_id)),
  ];
  return h("li.card", {}, h("p.meta", {}, meta), h("p.explained", {}, each.explanation), h("ul.sources", {}, each.claims.map(claim)));
}

function claim({ fate, explanation, text, quote, memory, superseded }) {
  const named = (label, each) => h("p.muted", {}, label, h("q", { dir: "auto" }, each.text), each.status !== "current" && ` (${STATUSES[each.status]})`);
  return h(
    "li",
    {},
    text && said(text),
    quote && quote !== text && h("blockquote", { dir: "auto" }, quote),
    h("p.meta", {}, state(fate), h("span", {}, explanation)),
    memory && (memory.text !== text || memory.status !== "current") && named("Memory: ", memory),
    superseded.map((each) => named("Ended: ", each)),
  );
}

function sealed({ sealed_at, trigger, turns, call, refused_by_reason }) {
  const refused = Object.entries(refused_by_reason).map(([reason, total]) => `${total} refused: ${plain(reason)}`);
  return row(minute(sealed_at), trigger, String(turns), [call ? cost(call) : "Not read", ...refused].join(" · "));
}

function cost(call) {
  if (call.reused) return `${call.model} · reused at no cost`;
  if (!call.model_calls) return `${call.model} · no model call`;
  const shared = call.shared_by > 1 ? ` · shared by ${call.shared_by} windows` : "";
  return `${call.model} · ${count(call.prompt_tokens + call.completion_tokens, "token")} · ${dollars(call.cost_dollars)}${shared}`;
}
