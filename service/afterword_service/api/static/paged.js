// A long list that is read a page at a time.

import { empty, h } from "./dom.js";

const PAGE = 50;

// `items` gets a child for each item, and `frame` is what holds it. Call `recount` after removing a child.
export function paged(screen, { path, name, query, items, frame = items, render, nothing }) {
  let cursor;
  const none = empty(nothing);
  const recount = () => {
    more.hidden = !cursor;
    frame.hidden = !items.children.length;
    none.hidden = !(frame.hidden && more.hidden);
  };
  const loadMore = async () => {
    const page = await screen.gather(path, name, { ...query, cursor, limit: PAGE }, 1);
    items.append(...page.items.map(render));
    cursor = page.next;
    recount();
  };
  const more = h("button.more", { onclick: screen.action(loadMore) }, "Show more");
  return { ...screen.region(() => loadMore().then(() => [frame, none, more])), recount };
}
