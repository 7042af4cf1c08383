// The index, and one page for each entity or topic. The address holds a page's id, which has no text.

import { card, redraw } from "./card.js";
import { calendarDay, day, lastDay } from "./dates.js";
import { count, empty, fill, h, heading, intro, said, section } from "./dom.js";
import { namespaceTabs } from "./entry.js";
import { filterBox } from "./filter.js";

const KINDS = {
  person: ["People", "Person"],
  pet: ["Pets", "Pet"],
  place: ["Places", "Place"],
  organisation: ["Organisations", "Organisation"],
  thing: ["Other names", "Name"],
  topic: ["Topics", "Topic"],
};
const CHANGES = { began: "from then on", happened: "event", ended: "ended" };
const PARTIAL = "There are more memories or names than the pages cover. The Memories tab has all of them.";

export async function pages(screen, id = "index") {
  let gone = "There is no such page.";
  const changed = (memory) => {
    gone = "Nothing is left on this page.";
    return redraw(region, memory);
  };
  const region = screen.region(async () => {
    try {
      const page = await screen.call("GET", `pages/${id}`, screen.scope);
      return id === "index" ? index(screen, page) : article(page, (memory) => card(screen, memory, changed));
    } catch (error) {
      if (error.status !== 404) throw error;
      return [back(), heading("No page"), empty(gone)];
    }
  });
  fill(screen.root, region.node);
  await region.refresh();
}

const back = () => h("a.back", { href: "#pages" }, "All pages");
const partial = (page) => !page.complete && h("p.held", {}, PARTIAL);

function tile(link) {
  const size = h("span.muted", {}, count(link.memory_ids.length, "memory", "memories"));
  return h("li", {}, h("a.tile", { href: `#pages/${link.id}` }, h("bdi.said", {}, link.title), " ", size));
}

function index(screen, page) {
  const groups = h("div");
  const draw = () => {
    const sections = Object.entries(KINDS).flatMap(([kind, [title]]) => {
      const links = page.links.filter((link) => link.kind === kind && filter.matches(link.title));
      return links.length ? [section(title, h("ul.tiles", {}, links.map(tile)))] : [];
    });
    fill(groups, sections.length ? sections : empty(page.links.length ? "Nothing matches. Try fewer words." : "Nothing is remembered."));
  };
  const filter = filterBox(draw);
  draw();
  const lead = "The memories, gathered by whom and what they concern. Change a memory, and its pages follow.";
  return [intro("Pages", lead), namespaceTabs(screen, "pages"), partial(page), h("div.tools", {}, filter.input), groups];
}

// The links come first, so that the keyboard reaches them without passing every card.
function article(page, toCard) {
  const cards = (memories) => h("ul.cards", {}, memories.map(toCard));
  const aliases = page.aliases.map((alias, place) => [place ? ", " : " · also called ", h("bdi", {}, alias)]);
  const byId = new Map([page.now, page.before, page.disputes].flat(2).map((memory) => [memory.id, memory]));
  const moments = page.timeline.toReversed().map((each) => moment(each, byId.get(each.memory_id)));
  const memories = [
    page.now.length > 0 && section("Now", cards(page.now)),
    page.disputes.length > 0 && section("In conflict", page.disputes.map((sides) => h("div.dispute", {}, cards(sides)))),
    page.before.length > 0 && section("Before", cards(page.before)),
  ];
  return [
    back(),
    heading(h("bdi", {}, page.title)),
    h("p.lead", {}, KINDS[page.kind][1], aliases),
    partial(page),
    h(
      "div.article",
      {},
      h("aside", {}, page.links.length > 0 && section("See also", h("ul.tiles", {}, page.links.map(tile)))),
      h("div.memories", {}, memories),
      h("aside", {}, section("Timeline", h("ol.timeline", {}, moments))),
    ),
  ];
}

function moment({ on, change, text }, memory) {
  return h(`li.${change}`, {}, said(text), h("span.muted", {}, dayOf(change, on, memory), ` · ${CHANGES[change]}`));
}

// `on` is a day in UTC. The memory gives the day that its card shows.
function dayOf(change, on, memory) {
  if (!memory || (change === "happened" && on === memory.happened_on)) return calendarDay(on);
  if (change !== "ended") return day(memory.valid_from);
  return memory.status === "expired" ? lastDay(memory) : day(memory.valid_to);
}
