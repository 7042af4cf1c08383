// A user's memories, in groups, with a filter and a box to add one.

import { card, redraw } from "./card.js";
import { report, statement } from "./decisions.js";
import { empty, fill, h, intro } from "./dom.js";
import { namespaceTabs } from "./entry.js";
import { download, erase } from "./everything.js";
import { filterBox } from "./filter.js";

const GROUPS = [
  ["Remembered", ["current", "disputed"]],
  ["Awaiting approval", ["pending"]],
  ["Past", ["superseded", "expired"]],
];

export async function memories(screen) {
  let drawMatches;
  const filter = filterBox(() => drawMatches?.());
  const newestFirst = steadyOrder();
  const list = screen.region(async () => {
    const { items } = await screen.gather("memories", "memories", { ...screen.scope, all: true, limit: 500 });
    const cards = new Map(newestFirst(items).map((memory) => [memory, card(screen, memory, changed)]));
    const holder = h("div");
    drawMatches = () => fill(holder, groups(cards, filter));
    drawMatches();
    return holder;
  });
  const changed = (memory) => redraw(list, memory);
  const tabs = h("div", {}, namespaceTabs(screen, "memories"));
  const erased = () => {
    fill(tabs);
    screen.namespaces = [];
    list.reload();
  };
  const actions = [
    h("button", { onclick: screen.action(() => download(screen)) }, "Export"),
    h("button.danger", { onclick: screen.action(() => erase(screen, erased)) }, "Erase everything"),
  ];
  const lead = "Each memory shows the words it came from. Correct what is wrong, or have it forgotten.";
  fill(screen.root, intro("What is remembered", lead, actions), tabs, h("div.tools", {}, filter.input, adder(screen, list)), list.node);
  await list.refresh();
}

// Sorts by the date that each memory had when it was first shown, so that a corrected one keeps its place.
function steadyOrder() {
  const dates = new Map();
  return (items) => {
    for (const { id, valid_from } of items) if (!dates.has(id)) dates.set(id, new Date(valid_from));
    return items.toSorted((a, b) => dates.get(b.id) - dates.get(a.id));
  };
}

function groups(cards, filter) {
  if (!cards.size) return empty("Nothing is remembered. What you tell the assistant shows here a little after a chat ends.");
  const found = [...cards.keys()].filter(({ text, subject, sources, tags }) =>
    filter.matches(text, subject === "user" ? "" : subject, ...sources.map((source) => source.quote), ...Object.values(tags)),
  );
  if (!found.length) return empty("Nothing matches. Try fewer words.");
  return GROUPS.map(([title, statuses]) => {
    const shown = found.filter((memory) => statuses.includes(memory.status)).map((memory) => cards.get(memory));
    return shown.length > 0 && h("section", { "aria-label": title }, h("h2.group", {}, `${title} · ${shown.length}`), h("ul.cards", {}, shown));
  });
}

function adder(screen, list) {
  const input = h("input", { required: true, maxlength: 1000, dir: "auto", placeholder: "Add something", "aria-label": "Something to remember" });
  const onsubmit = screen.action(async () => {
    report(screen, await screen.call("POST", "memories", screen.scope, statement(input.value)), "Remembered.");
    input.value = "";
    await list.refresh();
  });
  return h("form.row", { onsubmit }, input, h("button.solid", {}, "Remember"));
}
