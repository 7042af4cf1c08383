// A user's own memories, with their profile, a filter and a box to add one.

import { report, statement } from "./decisions.js";
import { fill, h, intro } from "./dom.js";
import { download, erase } from "./everything.js";
import { Filter } from "./lists.js";
import { namespaceTabs } from "./places.js";
import { profile } from "./profile.js";
import { address } from "./session.js";
import { shelves } from "./shelves.js";

export async function memories(screen) {
  const filter = new Filter(screen);
  const nothing = "Nothing is remembered. What you tell the assistant shows here a little after a chat ends.";
  const list = shelves(screen, filter, () => read(screen), nothing);
  const tabs = h("div", {}, namespaceTabs(screen, "memories"));
  // The namespaces are gone, so what is added next goes to the default one, unless the caller is bound to another.
  const erased = () => {
    screen.namespaces = [];
    screen.scope.namespace = screen.caller.namespace || "default";
    screen.kept.filter = filter.input.value = "";
    history.replaceState(history.state, "", address("memories", screen.scope));
    fill(tabs, namespaceTabs(screen, "memories"));
    list.reload();
  };
  const actions = [
    h("button", { onclick: screen.action(() => download(screen)) }, "Export"),
    h("button.danger", { onclick: screen.action((attempt) => erase(screen, attempt, erased)) }, "Erase everything"),
  ];
  const lead = "Each memory shows the words it came from. Correct what is wrong, or have it forgotten.";
  fill(screen.root, intro("What is remembered", lead, actions), tabs, h("div.tools", {}, filter.input, adder(screen, list)), list.node);
  await list.refresh();
}

async function read(screen) {
  const [{ items }, fields] = await Promise.all([
    screen.gather("memories", "memories", { ...screen.scope, all: true, limit: 500 }),
    screen.call("GET", "profile", screen.scope),
  ]);
  return { items, above: profile(fields) };
}

function adder(screen, list) {
  const input = h("input", { required: true, dir: "auto", placeholder: "Add something", "aria-label": "Something to remember" });
  const onsubmit = screen.action(async () => {
    report(screen, await screen.call("POST", "memories", screen.scope, statement(input.value)), "Remembered.");
    input.value = "";
    await list.refresh();
  });
  return h("form.row", { onsubmit }, input, h("button.solid", {}, "Remember"));
}
