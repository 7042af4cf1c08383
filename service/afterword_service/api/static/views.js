// Memories, the review queue and the audit log. Each fills `main`, and resolves once it shows its data.

import { action, ask, count, empty, fill, h, heading, notify, when } from "./dom.js";
import { card, report } from "./memory.js";
import { call, gather, scope, session } from "./session.js";

const PAGE = 50;
const GROUPS = [
  ["Remembered", ["current", "disputed"]],
  ["Awaiting approval", ["pending"]],
  ["Past", ["superseded", "expired"]],
];
const DEEDS = {
  correct: "Corrected a memory",
  approve: "Approved a memory",
  reject: "Rejected a memory",
  forget: "Forgot a memory",
  export: "Exported",
  erase: "Erased",
  create_key: "Made a key",
  revoke_key: "Revoked a key",
};

export async function memories(main) {
  let all = [];
  const lists = h("div");
  const filter = h("input", { type: "search", id: "filter", placeholder: "Filter (press /)", "aria-label": "Filter", oninput: draw });

  function draw() {
    const wanted = filter.value.trim().toLowerCase();
    const matches = (memory) =>
      [memory.text, ...memory.sources.map((source) => source.quote)].some((text) => text.toLowerCase().includes(wanted));
    const sections = GROUPS.map(([title, statuses]) => {
      const shown = all.filter((memory) => statuses.includes(memory.status) && matches(memory));
      const cards = h("ul.cards", {}, shown.map((memory) => card(memory, load)));
      return shown.length > 0 && h("section", { "aria-label": title }, h("h2.group", {}, `${title} · ${shown.length}`), cards);
    }).filter(Boolean);
    fill(lists, sections.length ? sections : empty(all.length ? "Nothing matches." : "Nothing is remembered."));
  }

  async function load(focusId) {
    const place = placeOfFocus(lists);
    const { items } = await gather("memories", "memories", { ...scope(), all: true, limit: 500 });
    all = items.sort((a, b) => new Date(b.valid_from) - new Date(a.valid_from));
    draw();
    restoreFocus(main, place, focusId);
  }

  const added = h("input", { required: true, maxlength: 1000, dir: "auto", placeholder: "Add something to remember", "aria-label": "Something to remember" });
  const remember = action(async () => {
    report(await call("POST", "memories", scope(), { content: added.value }), "Remembered.");
    added.value = "";
    await load();
  });
  const tools = [h("button", { onclick: action(download) }, "Export"), h("button.danger", { onclick: action(() => erase(load)) }, "Erase everything")];
  fill(
    main,
    h("div.title", {}, heading("What is remembered"), h("div.actions", {}, tools)),
    h("p.lead", {}, "Each memory shows the words it came from. Correct what is wrong, or have it forgotten."),
    h("div.tools", {}, filter, h("form.row", { onsubmit: remember }, added, h("button.solid", {}, "Remember"))),
    lists,
  );
  await load();
}

export async function review(main) {
  const list = h("ul.cards");
  const nothing = empty("Nothing waits for approval.");
  const settle = (memory) => () => {
    const place = placeOfFocus(list);
    list.querySelector(`[data-id="${memory.id}"]`).remove();
    nothing.hidden = list.children.length > 0 || !more.hidden;
    restoreFocus(main, place);
  };
  const { more, load } = paged("review", "memories", { tenant_id: session.tenant_id }, list, nothing, (memory) =>
    card(memory, settle(memory), { inQueue: true }),
  );
  const lead = "These could steer the assistant, so none is used until it is approved.";
  fill(main, h("div.title", {}, heading("Review queue")), h("p.lead", {}, lead), list, nothing, more);
  await load();
}

export async function activity(main) {
  const rows = h("tbody");
  const nothing = empty("Nothing has been done yet.");
  const whose = session.caller.user_id ? scope() : { tenant_id: session.tenant_id };
  const row = (entry) =>
    h("tr", {}, [when(entry.at, true), DEEDS[entry.action], entry.user_id ?? "all", entry.actor].map((cell) => h("td", {}, h("bdi", {}, cell))));
  const { more, load } = paged("audit", "entries", whose, rows, nothing, row);
  const head = h("thead", {}, h("tr", {}, ["When", "What", "User", "By"].map((name) => h("th", { scope: "col" }, name))));
  const lead = "Who asked for what, and when. This log holds no text of any memory.";
  fill(main, h("div.title", {}, heading("Activity")), h("p.lead", {}, lead), h("table", {}, head, rows), nothing, more);
  await load();
}

function paged(path, name, query, holder, nothing, render) {
  let cursor;
  const load = async () => {
    const { items, next } = await gather(path, name, { ...query, cursor, limit: PAGE }, 1);
    holder.append(...items.map(render));
    cursor = next;
    more.hidden = !next;
    nothing.hidden = holder.children.length > 0;
  };
  const more = h("button.more", { hidden: true, onclick: action(load) }, "Show more");
  nothing.hidden = true;
  return { more, load };
}

export const placeOfFocus = (holder) => [...holder.querySelectorAll(".card")].findIndex((each) => each.contains(document.activeElement));

// A redrawn list would drop the focus to the top of the page.
export function restoreFocus(main, place, id) {
  if (place < 0) return;
  const cards = [...main.querySelectorAll(".card")];
  (cards.find((each) => each.dataset.id === id) ?? cards[place] ?? cards.at(-1) ?? main.querySelector("h1")).focus();
}

async function download() {
  const exported = await call("GET", "export", scope());
  const href = URL.createObjectURL(new Blob([JSON.stringify(exported, null, 2)], { type: "application/json" }));
  h("a", { href, download: "memories.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  notify(`Exported ${count(exported.memories.length, "memory", "memories")}.`);
}

async function erase(reload) {
  const warning = h("p", {}, "Every memory of ", h("bdi.strong", {}, session.user_id), " goes, with its history and sources. This cannot be undone.");
  if (!(await ask("Erase everything?", warning, "Erase"))) return;
  notify("Erasing…");
  const receipt = await call("DELETE", "memories", scope());
  notify("");
  await reload();
  const remnant = ({ place, until, note }) => h("li", {}, place, until && [", until ", when(until)], h("span.muted", {}, ` ${note}`));
  await ask(receipt.complete ? "Erased" : "The erasure is under way", [
    h("h3", {}, "Gone"),
    h("ul.plain", {}, receipt.gone.map((what) => h("li", {}, what))),
    h("h3", {}, "Remains"),
    receipt.remains.length ? h("ul.plain", {}, receipt.remains.map(remnant)) : h("p", {}, "No text."),
  ]);
}
