// One memory: what it says, why, and how it changed.

import { buttons, wording } from "./decisions.js";
import { h, said } from "./dom.js";
import { namespaceName, scopeOf } from "./places.js";
import { address } from "./session.js";
import { count, KINDS, lastDay, minute, ORIGINS, RECAPS, span, STATUSES, whyHeld } from "./words.js";

// Whoever approves a memory must see all of it, the characters that draw nothing too.
const INVISIBLE = /[\p{Cf}\p{Default_Ignorable_Code_Point}]/gu;
const spell = (character) => `⟨U+${character.codePointAt(0).toString(16).toUpperCase()}⟩`;
const shown = (memory, text) => (memory.status === "pending" ? text.replace(INVISIBLE, spell) : text);

// `changed` is called with the memory after each action on it.
export function card(screen, memory, changed, { inQueue = false } = {}) {
  const text = wording(screen, memory, shown(memory, memory.text), changed);
  const body = h("div.body", {}, text.node, facts(screen, memory, inQueue));
  return h(
    `li.card.${memory.status}`,
    { tabindex: -1, "data-id": memory.id },
    h("div.top", {}, body, h("div.actions", {}, buttons(screen, memory, text.edit, changed))),
    inQueue ? [h("p.held", {}, whyHeld(memory.held_for)), sources(screen, memory)] : [doubt(screen, memory), why(screen, memory)],
  );
}

// Redraws a region's cards, and keeps the one that was acted on where it was in the window, with the focus.
export function redraw(region, { id }) {
  const cards = () => [...region.node.querySelectorAll(".card")];
  return region.refresh((draw) => {
    const place = cards().findIndex((each) => each.dataset.id === id);
    const top = cards()[place]?.getBoundingClientRect().top;
    const typing = document.activeElement.closest(".editor")?.closest(".card").dataset.id;
    draw();
    if (place < 0) return;
    const anchor = cards()[place] ?? cards().at(-1);
    if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - top);
    const editor = cards().find((each) => each.dataset.id === typing)?.querySelector("textarea");
    if (document.activeElement === document.body) (editor ?? anchor ?? document.querySelector("h1"))?.focus({ preventScroll: true });
  });
}

function author({ caller }, { user_id, members, recap }) {
  const name = (id, place) => [place > 0 && ", ", id === caller.user_id ? "you" : h("bdi", {}, id)];
  if (recap) return members.length ? ["with ", members.map(name)] : "with the group";
  return user_id ? ["said by ", name(user_id)] : "stated by the service";
}

function facts(screen, memory, inQueue) {
  const { kind, status, subject, group, namespace } = memory;
  return h(
    "p.meta",
    {},
    group ? h("span.tag.user", {}, author(screen, memory), " in ", h("bdi", {}, group)) : inQueue && h("span.tag.user", {}, h("bdi", {}, memory.user_id)),
    (group || inQueue) && namespace && h("span.tag.user", {}, namespaceName(namespace)),
    h("span.tag", {}, RECAPS[memory.recap] ?? KINDS[kind]),
    memory.times > 1 && h("span.tag", {}, `${memory.times} times`),
    status !== "current" && h(`span.tag.${status}`, {}, STATUSES[status]),
    // In a group it is the speaker's name, whomever they spoke of.
    subject !== "user" && !(group && subject === memory.user_id) && h("span", {}, group ? "as " : "about ", h("bdi", {}, subject)),
    span(memory),
    memory.expires_at && !memory.valid_to && h("span", {}, status === "expired" ? "ended " : "ends ", lastDay(memory)),
    ORIGINS[memory.origin] && h("span", {}, ORIGINS[memory.origin]),
    Object.entries(memory.tags).map(([key, value]) => h("span.tag.label", {}, h("bdi", {}, key), ": ", h("bdi", {}, value))),
  );
}

function sources(screen, memory) {
  const whose = { user_id: screen.scope.user_id || memory.members[0], ...scopeOf(memory) };
  const traced = ({ session_id, turn_id }) =>
    session_id && !screen.caller.user_id && [" · ", h("a", { href: address("trace", { ...whose, session_id, turn_id }) }, "Trace")];
  const quote = (source) =>
    h("li", {}, h("blockquote", { dir: "auto" }, shown(memory, source.quote)), h("span.muted", {}, minute(source.timestamp), traced(source)));
  return h("ul.sources", {}, memory.sources.map(quote));
}

const inspection = (screen, memory, draw) => screen.region(() => screen.call("GET", `memories/${memory.id}`, scopeOf(memory)).then(draw));

// Why a memory is held, or what it conflicts with.
function doubt(screen, memory) {
  if (memory.only_for && memory.status === "current") return h("p.held", {}, "Until it is approved, it shapes only the answers to the member who said it.");
  if (!["pending", "disputed"].includes(memory.status)) return null;
  const rivals = (conflicts) => conflicts.map((each, place) => [place > 0 && " and ", h("q", { dir: "auto" }, each.text)]);
  const region = inspection(screen, memory, ({ held_for, conflicts }) =>
    memory.status === "pending"
      ? h("p.held", {}, whyHeld(held_for))
      : h("p.held", {}, "Forget whichever is wrong. This conflicts with ", conflicts.length ? rivals(conflicts) : "another memory."),
  );
  region.refresh();
  return region.node;
}

function why(screen, memory) {
  const history = inspection(screen, memory, (inspected) => {
    const versions = [inspected, ...inspected.history].sort((a, b) => new Date(b.valid_from) - new Date(a.valid_from));
    const step = (each) => h("li", { "aria-current": each.id === inspected.id && "true" }, said(each.text), h("span.muted", {}, span(each)));
    return versions.length > 1 ? h("ol.timeline", {}, versions.map(step)) : h("p.muted", {}, "It has not changed.");
  });
  const ontoggle = ({ target }) => {
    if (!target.open) return screen.opened.delete(memory.id);
    screen.opened.add(memory.id);
    history.refresh();
  };
  return h(
    "details",
    { ontoggle, open: screen.opened.has(memory.id) },
    h("summary", {}, `Why, and history · ${count(memory.sources.length, "source")}`),
    h("div.columns", {}, h("div", {}, h("h3", {}, "What was said"), sources(screen, memory)), h("div", {}, h("h3", {}, "How it changed"), history.node)),
  );
}
