// Long lists. They are filtered, and shown a part at a time. Back finds each as it was left.

import { empty, h } from "./dom.js";

const PART = 30;
// Unicode does not take these apart into a letter and an accent.
const LETTERS = { ø: "o", ł: "l", đ: "d", ß: "ss", æ: "ae", œ: "oe", ı: "i", ς: "σ" };

const fold = (text) =>
  text
    .replace(/['‘’ʼ`´]/g, "")
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/\P{ASCII}/gu, (letter) => LETTERS[letter] ?? letter);

export const noMatch = () => empty("Nothing matches. Try fewer words.");

// A box that finds words in any order, whatever their case, accents and apostrophes.
export class Filter {
  #redraw = () => {};

  constructor(screen) {
    const oninput = () => {
      screen.kept.filter = this.input.value;
      this.#redraw();
    };
    const named = { id: "filter", placeholder: "Filter", "aria-label": "Filter", "aria-keyshortcuts": "/" };
    this.input = h("input", { type: "search", value: screen.kept.filter, oninput, ...named });
  }

  matches(...texts) {
    const held = fold(texts.join(" "));
    return fold(this.input.value).split(/[\s.,;:!?"“”]+/).every((word) => held.includes(word));
  }

  finds({ text, subject, sources, tags, group, user_id }) {
    const quotes = sources.map((source) => source.quote);
    return this.matches(text, subject === "user" ? "" : subject, group ? user_id : "", ...quotes, ...Object.values(tags));
  }

  // Calls `draw` now and after each key, in place of any earlier one.
  drives(draw) {
    this.#redraw = draw;
    draw();
  }
}

// The first of `items`, in an element such as "ul.cards", and a button for more. `name` is the list's own on its screen.
export function capped(screen, name, tag, items, render) {
  const list = h(tag);
  const show = (length) => {
    list.append(...items.slice(list.children.length, length).map(render));
    more.hidden = length >= items.length;
    more.textContent = `Show more (${(items.length - length).toLocaleString()} left)`;
  };
  const onclick = () => {
    const shown = list.children.length;
    show((screen.kept[`shown ${name}`] = shown + 2 * PART));
    focusOn(list.children[shown]);
  };
  const more = h("button.more", { onclick });
  show(screen.kept[`shown ${name}`] ?? PART);
  return [list, more];
}

// The keyboard goes on from the first new item, and not from the button below the last.
function focusOn(item) {
  item.tabIndex = -1;
  item.focus({ preventScroll: true });
}

// A list that the server gives a page at a time. `items` gets a child for each item, and `frame` is what holds it.
// Call `recount` after removing a child.
export function paged(screen, { path, name, query, items, frame = items, render, nothing }) {
  let cursor;
  const none = empty(nothing);
  const recount = () => {
    more.hidden = !cursor;
    frame.hidden = !items.children.length;
    none.hidden = !(frame.hidden && more.hidden);
  };
  const load = async (enough) => {
    const page = await screen.gather(path, name, { ...query, cursor, limit: PART }, enough);
    items.append(...page.items.map(render));
    screen.kept[`shown ${name}`] = items.children.length;
    cursor = page.next;
    recount();
  };
  const more = h("button.more", { onclick: screen.action(() => load(1)) }, "Show more");
  return { ...screen.region(() => load(screen.kept[`shown ${name}`] || 1).then(() => [frame, none, more])), recount };
}
