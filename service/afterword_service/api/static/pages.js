// The index, and one page for each entity or topic. The address holds a page's id, which has no text.

import { count, empty, fill, h, heading } from "./dom.js";
import { card } from "./memory.js";
import { call, scope } from "./session.js";
import { placeOfFocus, restoreFocus } from "./views.js";

const KINDS = {
  person: ["People", "Person"],
  pet: ["Pets", "Pet"],
  place: ["Places", "Place"],
  organisation: ["Organisations", "Organisation"],
  thing: ["Other names", "Name"],
  topic: ["Topics", "Topic"],
};
const CHANGES = { began: "from then on", happened: "event", ended: "ended" };
const PARTIAL = "There are more memories or names than the pages cover.";

export async function pages(main, id = "index", gone = "There is no such page.") {
  try {
    const page = await call("GET", `pages/${id}`, scope());
    fill(main, id === "index" ? index(page) : article(page, (focusId) => redraw(main, id, focusId)));
  } catch (error) {
    if (error.status !== 404) throw error;
    fill(main, back(), heading("No page"), empty(gone));
  }
}

async function redraw(main, id, focusId) {
  const place = placeOfFocus(main);
  await pages(main, id, "Nothing is left on this page.");
  restoreFocus(main, place, focusId);
}

const back = () => h("a.back", { href: "#pages" }, "All pages");
const partial = (page) => !page.complete && h("p.held", {}, PARTIAL);
const section = (title, content) => h("section", { "aria-label": title }, h("h2.group", {}, title), content);

function tile(link) {
  const size = h("span.muted", {}, count(link.memory_ids.length, "memory", "memories"));
  return h("li", {}, h("a.tile", { href: `#pages/${link.id}` }, h("bdi.said", {}, link.title), " ", size));
}

function index(page) {
  const groups = h("div");
  const draw = () => {
    const wanted = filter.value.trim().toLowerCase();
    const sections = Object.entries(KINDS).flatMap(([kind, [title]]) => {
      const links = page.links.filter((link) => link.kind === kind && link.title.toLowerCase().includes(wanted));
      return links.length ? [section(title, h("ul.tiles", {}, links.map(tile)))] : [];
    });
    fill(groups, sections.length ? sections : empty(page.links.length ? "Nothing matches." : "Nothing is remembered."));
  };
  const filter = h("input", { type: "search", id: "filter", placeholder: "Filter (press /)", "aria-label": "Filter", oninput: draw });
  draw();
  const lead = "The memories, gathered by whom and what they concern. Change a memory, and its pages follow.";
  return [h("div.title", {}, heading("Pages")), h("p.lead", {}, lead), partial(page), h("div.tools", {}, filter), groups];
}

function article(page, changed) {
  const cards = (memories) => h("ul.cards", {}, memories.map((memory) => card(memory, changed)));
  const aliases = page.aliases.map((alias, place) => [place ? ", " : " · also called ", h("bdi", {}, alias)]);
  const memories = [
    page.now.length > 0 && section("Now", cards(page.now)),
    page.disputes.length > 0 && section("Open disputes", page.disputes.map((sides) => h("div.dispute", {}, cards(sides)))),
    page.before.length > 0 && section("Before", cards(page.before)),
  ];
  const beside = [
    page.links.length > 0 && section("See also", h("ul.tiles", {}, page.links.map(tile))),
    section("Timeline", h("ol.timeline", {}, page.timeline.toReversed().map(moment))),
  ];
  return [
    back(),
    heading(h("bdi", {}, page.title)),
    h("p.lead", {}, KINDS[page.kind][1], aliases),
    partial(page),
    h("div.article", {}, h("div", {}, memories), h("aside", {}, beside)),
  ];
}

function moment({ on, change, text }) {
  const day = new Date(on).toLocaleDateString(undefined, { dateStyle: "medium", timeZone: "UTC" });
  return h(`li.${change}`, {}, h("p.said", { dir: "auto" }, text), h("span.muted", {}, h("time", { datetime: on }, day), ` · ${CHANGES[change]}`));
}
