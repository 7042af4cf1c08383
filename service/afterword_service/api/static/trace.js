// For operators: what became of each turn of a session, and of each claim made from it.

import { empty, field, fill, h, intro, row, said, section, submitted, table } from "./dom.js";
import { capped } from "./lists.js";
import { namespaceName, owner } from "./places.js";
import { address, asked, go } from "./session.js";
import { count, dollars, minute, plain, STATUSES } from "./words.js";

const NOTABLE = ["dead_lettered", "refused", "held", "waiting", "off_record", "secret", "not_english", "unknown_words", "role_play", "pasted"];

export async function trace(screen) {
  const { session_id, turn_id, group } = asked();
  const form = h(
    "form.fields",
    { onsubmit: submitted((fields) => go("trace", { ...screen.user, group, ...fields })) },
    field("Session", { name: "session_id", value: session_id, required: true }),
    field("Turn (optional)", { name: "turn_id", value: turn_id }),
    h("button.solid", {}, "Trace"),
  );
  const answer = screen.region(async () => draw(screen, await find(screen, group, session_id, turn_id)));
  const lead = "What became of each turn of a session. The turns' own text is not shown.";
  fill(screen.root, intro("Trace", lead), form, answer.node);
  if (session_id) await answer.refresh();
  else fill(answer.node, empty(allChats(screen), ", type a session's id, or follow the Trace link under a memory's quote."));
}

const allChats = (screen) => h("a", { href: address("chats", screen.user) }, "Pick one of the user's chats");

// A session is looked for in the user's other namespaces and groups too, and under its ids without the spaces around them.
async function find(screen, first, session_id, turn_id) {
  let found;
  for (const group of new Set([first ?? "", "", ...screen.groups])) {
    const read = (namespace) => screen.call("GET", "trace", { ...owner(screen, group), namespace, session_id, turn_id });
    found = await read(screen.scope.namespace);
    if (!found.turns.length && found.other_namespaces.length) found = await read(found.other_namespaces[0] || "default");
    if (found.turns.length) return { ...found, group };
  }
  const [session, turn] = [session_id.trim(), turn_id?.trim()];
  return session === session_id && turn === turn_id ? found : find(screen, first, session, turn);
}

function draw(screen, { turns, windows, intake_behind, session_id, namespace, other_namespaces, group }) {
  const link = (each, place) => [place > 0 && ", ", h("a", { href: address("trace", { ...screen.user, group, namespace: each || "default", session_id }) }, namespaceName(each))];
  const also = other_namespaces.length > 0 && [" This session also has turns in ", other_namespaces.map(link), "."];
  const where = (namespace || also) && h("p.explained", {}, "In the namespace ", h("span.strong", {}, namespaceName(namespace)), ".", also);
  const behind = intake_behind && h("p.held", {}, "Some events have not been read yet, and their turns are not listed.");
  if (!turns.length) return [behind, empty("No such turn is known. It may be mistyped, erased or past the log's retention. ", allChats(screen), ".")];
  return [
    behind,
    group && h("p.explained", {}, "In the group ", h("bdi.strong", {}, group), "."),
    where,
    section("Turns", capped(screen, "turns", "ol.cards", turns, turn)),
    windows.length > 0 && section("Windows", table(["Sealed", "By", "Turns", "Extraction"], h("tbody", {}, windows.map(sealed)))),
  ];
}

const state = (word) => h(NOTABLE.includes(word) ? "span.tag.pending" : "span.tag", {}, plain(word));

function turn(each) {
  const meta = [
    h("bdi.strong", {}, each.turn_id),
    h("span", {}, each.role, each.author && [" ", h("bdi.strong", {}, each.author)]),
    minute(each.timestamp),
    state(each.state === "extracted" ? (each.reason ?? each.state) : each.state),
    each.repeats > 0 && h("span", {}, `${count(each.repeats, "repeat")} skipped`),
    each.dead_letter_id && h("span", {}, "dead letter ", h("code", {}, each.dead_letter_id)),
  ];
  return h("li.card", {}, h("p.meta", {}, meta), h("p.explained", {}, each.explanation), h("ul.sources", {}, each.claims.map(claim)));
}

function claim({ fate, reason, explanation, text, quote, memory, superseded }) {
  const named = (label, each) => h("p.muted", {}, label, h("q", { dir: "auto" }, each.text), each.status !== "current" && ` (${STATUSES[each.status]})`);
  return h(
    "li",
    {},
    text && said(text),
    quote && quote !== text && h("blockquote", { dir: "auto" }, quote),
    h("p.meta", {}, state(fate === "removed" && reason ? reason : fate), h("span", {}, explanation)),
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
  return `${call.model} · ${count(call.prompt_tokens + call.completion_tokens, "token")} · ${call.cost_dollars ? dollars(call.cost_dollars) : "no price"}${shared}`;
}
