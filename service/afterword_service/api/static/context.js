// For operators: the block that an agent would be given for a request.

import { card } from "./card.js";
import { count, empty, field, fill, h, intro, section, submitted } from "./dom.js";
import { namespaceTabs } from "./entry.js";

export function context(screen) {
  let body;
  const answer = screen.region(async () => {
    const { text, memories } = await screen.call("POST", "context", screen.scope, body);
    if (!text) return empty("Not even an empty block fits in that budget. Raise it.");
    const cards = memories.map((memory) => card(screen, memory, () => answer.refresh()));
    return [
      section("The block", h("pre.block", {}, text)),
      cards.length ? section(`${count(cards.length, "memory", "memories")} in it`, h("ul.cards", {}, cards)) : empty("No memory is recalled for this request."),
    ];
  });
  const onsubmit = submitted(({ query, max_tokens }) => {
    body = { query, max_tokens: Number(max_tokens) };
    answer.reload();
  });
  const form = h(
    "form.fields",
    { onsubmit },
    field("Request", { name: "query", type: "search", maxlength: 8000, dir: "auto", placeholder: "Find me a table for dinner" }),
    field("Token budget", { name: "max_tokens", type: "number", value: 800, min: 1, max: 100000, required: true }),
    h("button.solid", {}, "Show the block"),
  );
  fill(answer.node, empty("Type what the user might ask. With no request, the block holds their profile."));
  fill(screen.root, intro("Context", "Exactly what an agent would be told about this user for a request."), namespaceTabs(screen, "context"), form, answer.node);
}
