// Memories as cards, sorted onto shelves and filtered.

import { card, redraw } from "./card.js";
import { empty, fill, h } from "./dom.js";
import { capped, noMatch } from "./lists.js";

const SHELVES = ["Remembered", "Awaiting approval", "From chats with the assistant", "Past"];

function shelfOf({ status, recap }) {
  if (status === "pending") return SHELVES[1];
  return ["superseded", "expired"].includes(status) ? SHELVES[3] : SHELVES[recap ? 2 : 0];
}

// A region. `load` resolves to the memories as `items`, and perhaps to something that stands `above` them all.
export function shelves(screen, filter, load, nothing) {
  const newestFirst = steadyOrder();
  const region = screen.region(async () => {
    const { items, above } = await load();
    const [holder, sorted, cards] = [h("div"), newestFirst(items), new Map()];
    const cardOf = (memory) => cards.get(memory) ?? cards.set(memory, card(screen, memory, (changed) => redraw(region, changed))).get(memory);
    const shelf = (title, found) =>
      found.length > 0 && h("section", { "aria-label": title }, h("h2.group", {}, `${title} · ${found.length}`), capped(screen, title, "ul.cards", found, cardOf));
    filter.drives(() => {
      const found = sorted.filter((memory) => filter.finds(memory));
      if (!items.length) return fill(holder, empty(nothing));
      const shelved = SHELVES.map((title) => shelf(title, found.filter((memory) => shelfOf(memory) === title)));
      fill(holder, found.length ? [!filter.input.value && above, shelved] : noMatch());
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
