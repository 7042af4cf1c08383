// The index, and one page for each entity or topic. The address holds a page's id, which has no text.

import { card, redraw } from "./card.js";
import { empty, fill, h, heading, intro, said, section } from "./dom.js";
import { capped, Filter, noMatch } from "./lists.js";
import { namespaceTabs } from "./places.js";
import { calendarDay, count, day, lastDay } from "./words.js";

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
  const filter = new Filter(screen);
  let page, changedId;
  const read = (wanted) => screen.call("GET", `pages/${wanted}`, screen.scope).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  const changed = (memory) => {
    changedId = memory.id;
    return redraw(region, memory);
  };
  const region = screen.region(async () => {
    let found = await read(id);
    // A page's id comes from its name, so a correction can leave it with the wrong version alone, or with nothing.
    const deserted = changedId && !(found?.now.length || found?.disputes.length);
    const heir = deserted && heirOf(page, changedId, await read("index"), !found);
    if (heir && screen.shown) {
      history.replaceState(history.state, "", `#pages/${(id = heir.id)}`);
      found = await read(id);
    }
    if (!found) return [back(), heading(page?.title ?? "No page"), empty(page ? "Nothing is left on this page." : "There is no such page now. It may have been renamed.")];
    page = found;
    return id === "index" ? index(screen, page, filter) : article(screen, page, filter, (memory) => card(screen, memory, changed));
  });
  fill(screen.root, region.node);
  await region.refresh();
}

// The page of the same kind that has the changed memory now. For one that is `gone`, failing that, a page of its kind
// with some of its other memories, or any page with the changed one.
function heirOf(page, changedId, { links }, gone) {
  const alike = links.filter((link) => link.kind === page.kind).sort((a, b) => (b.id === page.id) - (a.id === page.id));
  const holds = (link) => link.memory_ids.includes(changedId);
  const shares = (link) => memoriesOn(page).some((memory) => link.memory_ids.includes(memory.id));
  return alike.find(holds) ?? (gone && (alike.find(shares) ?? links.findLast(holds)));
}

const memoriesOn = (page) => [page.now, page.before, page.disputes].flat(2);
const back = () => h("a.back", { href: "#pages" }, "All pages");
const partial = (page) => !page.complete && h("p.held", {}, PARTIAL);

function tile(link) {
  const size = h("span.muted", {}, count(link.memory_ids.length, "memory", "memories"));
  return h("li", {}, h("a.tile", { href: `#pages/${link.id}` }, h("bdi.said", {}, link.title), " ", size));
}

function index(screen, page, filter) {
  const groups = h("div");
  filter.drives(() => {
    const sections = Object.entries(KINDS).flatMap(([kind, [title]]) => {
      const links = page.links.filter((link) => link.kind === kind && filter.matches(link.title));
      return links.length ? [section(title, capped(screen, kind, "ul.tiles", links, tile))] : [];
    });
    fill(groups, sections.length ? sections : page.links.length ? noMatch() : empty("Nothing is remembered."));
  });
  const lead = "The memories, gathered by whom and what they concern. Change a memory, and its pages follow.";
  return [intro("Pages", lead), namespaceTabs(screen, "pages"), partial(page), h("div.tools", {}, filter.input), groups];
}

// The links come first, so that the keyboard reaches them without passing every card.
function article(screen, page, filter, toCard) {
  const aliases = page.aliases.map((alias, place) => [place ? ", " : " · also called ", h("bdi", {}, alias)]);
  const byId = new Map(memoriesOn(page).map((memory) => [memory.id, memory]));
  const [memories, timeline] = [h("div"), h("aside")];
  const listed = (title, tag, items, render) => items.length > 0 && section(title, capped(screen, title, tag, items, render));
  filter.drives(() => {
    const found = (all) => all.filter((memory) => filter.finds(memory));
    const sections = [
      listed("Now", "ul.cards", found(page.now), toCard),
      listed("In conflict", "div", page.disputes.filter((sides) => found(sides).length), (sides) => h("ul.cards.dispute", {}, sides.map(toCard))),
      listed("Before", "ul.cards", found(page.before), toCard),
    ];
    fill(memories, sections.some(Boolean) ? sections : noMatch());
    const moments = page.timeline.toReversed().filter(({ memory_id, text }) => (byId.has(memory_id) ? filter.finds(byId.get(memory_id)) : filter.matches(text)));
    fill(timeline, listed("Timeline", "ol.timeline", moments, (each) => moment(each, byId.get(each.memory_id))));
  });
  return [
    back(),
    heading(h("bdi", {}, page.title)),
    h("p.lead", {}, KINDS[page.kind][1], aliases),
    partial(page),
    h("div.article", {}, h("aside", {}, listed("See also", "ul.tiles", page.links, tile)), h("div.memories", {}, filter.input, memories), timeline),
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
