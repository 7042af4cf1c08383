// For operators: the block that an agent would be given for a request.

import { card } from "./card.js";
import { empty, field, fill, h, intro, section, submitted } from "./dom.js";
import { groupTabs, namespaceTabs } from "./places.js";
import { asked } from "./session.js";
import { count } from "./words.js";

export async function context(screen) {
  const [{ kept }, { group }] = [screen, asked()];
  const answer = screen.region(async () => {
    const { text, memories } = await screen.call("POST", "context", { ...screen.scope, group }, kept.request);
    if (!text) return empty("Not even an empty block fits in that budget. Raise it.");
    const cards = memories.map((memory) => card(screen, memory, () => answer.refresh()));
    return [
      section("The block", h("pre.block", {}, text)),
      cards.length ? section(`${count(cards.length, "memory", "memories")} in it`, h("ul.cards", {}, cards)) : empty("No memory is recalled for this request."),
    ];
  });
  const onsubmit = submitted(({ query, max_tokens }) => {
    kept.request = { query, max_tokens: Number(max_tokens) };
    answer.reload();
  });
  const form = h(
    "form.fields",
    { onsubmit },
    field("Request", { name: "query", type: "search", value: kept.request?.query, dir: "auto", placeholder: "Find me a table for dinner" }),
    field("Token budget", { name: "max_tokens", type: "number", value: kept.request?.max_tokens ?? 800, min: 1, max: 100000, required: true }),
    h("button.solid", {}, "Show the block"),
  );
  const tabs = [namespaceTabs(screen, "context"), groupTabs(screen, "context", group, "Private")];
  fill(screen.root, intro("Context", "Exactly what an agent would be told about this user for a request."), tabs, form, answer.node);
  if (kept.request) await answer.refresh();
  else fill(answer.node, empty("Type what the user might ask. With no request, the block holds their profile."));
}
