// A user's memories, with a filter and a box to add one.

import { card, redraw } from "./card.js";
import { report, statement } from "./decisions.js";
import { empty, fill, h, intro } from "./dom.js";
import { download, erase } from "./everything.js";
import { capped, Filter, noMatch } from "./lists.js";
import { address } from "./session.js";
import { namespaceTabs } from "./whose.js";

const SHELVES = ["Remembered", "Awaiting approval", "From chats with the assistant", "Past"];

function shelfOf({ status, recap }) {
  if (status === "pending") return SHELVES[1];
  return ["superseded", "expired"].includes(status) ? SHELVES[3] : SHELVES[recap ? 2 : 0];
}

export async function memories(screen) {
  const filter = new Filter(screen);
  const nothing = "Nothing is remembered. What you tell the assistant shows here a little after a chat ends.";
  const list = shelves(screen, filter, () => screen.scope, nothing);
  const tabs = h("div", {}, namespaceTabs(screen, "memories"));
  // The namespaces are gone, so what is added next goes to the default one, unless the caller is bound to another.
  const erased = () => {
    screen.namespaces = [];
    screen.scope.namespace = screen.caller.namespace || "default";
    screen.kept.filter = filter.input.value = "";
    history.replaceState(history.state, "", address("memories", screen.scope));
    fill(tabs, namespaceTabs(screen, "memories"));
    list.reload();
  };
  const actions = [
    h("button", { onclick: screen.action(() => download(screen)) }, "Export"),
    h("button.danger", { onclick: screen.action((attempt) => erase(screen, attempt, erased)) }, "Erase everything"),
  ];
  const lead = "Each memory shows the words it came from. Correct what is wrong, or have it forgotten.";
  fill(screen.root, intro("What is remembered", lead, actions), tabs, h("div.tools", {}, filter.input, adder(screen, list)), list.node);
  await list.refresh();
}

// A region with every memory that the result of `query` selects, sorted onto shelves.
export function shelves(screen, filter, query, nothing) {
  const newestFirst = steadyOrder();
  const region = screen.region(async () => {
    const { items } = await screen.gather("memories", "memories", { ...query(), all: true, limit: 500 });
    const [holder, sorted, cards] = [h("div"), newestFirst(items), new Map()];
    const cardOf = (memory) => cards.get(memory) ?? cards.set(memory, card(screen, memory, (changed) => redraw(region, changed))).get(memory);
    const shelf = (title, found) =>
      found.length > 0 && h("section", { "aria-label": title }, h("h2.group", {}, `${title} · ${found.length}`), capped(screen, title, "ul.cards", found, cardOf));
    filter.drives(() => {
      const found = sorted.filter((memory) => filter.finds(memory));
      if (!items.length) return fill(holder, empty(nothing));
      fill(holder, found.length ? SHELVES.map((title) => shelf(title, found.filter((memory) => shelfOf(memory) === title))) : noMatch());
    });
    return holder;
  });
  return region;
}

// Sorts by the date that each memory had when it was first shown, so that a corrected one keeps its place.
function steadyOrder() {
  const dates = new Map();
  return (items) => {
    for (const { id, valid_from } of items) if (!dates.has(id)) dates.set(id, new Date(valid_from));
    return items.toSorted((a, b) => dates.get(b.id) - dates.get(a.id));
  };
}

function adder(screen, list) {
  const input = h("input", { required: true, dir: "auto", placeholder: "Add something", "aria-label": "Something to remember" });
  const onsubmit = screen.action(async () => {
    report(screen, await screen.call("POST", "memories", screen.scope, statement(input.value)), "Remembered.");
    input.value = "";
    await list.refresh();
  });
  return h("form.row", { onsubmit }, input, h("button.solid", {}, "Remember"));
}
