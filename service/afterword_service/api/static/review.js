// A tenant's memories that wait for approval.

import { card } from "./card.js";
import { fill, h, intro } from "./dom.js";
import { paged } from "./lists.js";

export async function review(screen) {
  const items = h("ul.cards");
  const settled = ({ id }) => {
    const node = items.querySelector(`[data-id="${id}"]`);
    if (!node) return;
    const next = node.nextElementSibling ?? node.previousElementSibling ?? screen.root.querySelector("h1");
    if (node.contains(document.activeElement)) next.focus();
    node.remove();
    queue.recount();
  };
  const render = (memory) => card(screen, memory, settled, { inQueue: true });
  const query = { tenant_id: screen.scope.tenant_id };
  const queue = paged(screen, { path: "review", name: "memories", query, items, render, nothing: "Nothing waits for approval." });
  fill(screen.root, intro("Review queue", "From all of the tenant's users. None of these is used until it is approved."), queue.node);
  await queue.refresh();
}
