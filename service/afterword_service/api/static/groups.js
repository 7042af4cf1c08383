// The memories of a user's groups, one group at a time, apart from the user's own.

import { empty, field, fill, h, intro, submitted } from "./dom.js";
import { Filter } from "./lists.js";
import { everywhere, groupTabs } from "./places.js";
import { address, asked, go } from "./session.js";
import { shelves } from "./shelves.js";

export async function groups(screen) {
  const group = asked().group || screen.groups[0];
  const lead = screen.caller.user_id
    ? "Everyone in a group sees these, and none of your own memories. You can change only what you said."
    : "Everyone in a group sees these, and none of the user's own memories.";
  const top = [intro("Remembered in groups", lead), groupTabs(screen, "groups", group), !screen.caller.user_id && opener(screen)];
  if (!group) return fill(screen.root, top, empty("No group remembers anything that this user said."));
  const filter = new Filter(screen);
  const nothing = screen.groups.includes(group) ? "Nothing is remembered in this group." : "Nothing is remembered in a group of that name. It may be mistyped.";
  const list = shelves(screen, filter, async () => ({ items: await everywhere(screen, group) }), nothing);
  const chats = h("a", { href: address("chats", { ...screen.scope, group }) }, "This group's chats");
  fill(screen.root, top, h("div.tools", {}, filter.input, chats), list.node);
  await list.refresh();
}

// A group is listed for support only once it remembers something that the user said.
function opener(screen) {
  const onsubmit = submitted(({ group }) => go("groups", { ...screen.scope, group: group.trim() }));
  const form = h("form.fields.short", { onsubmit }, field("Group's name", { name: "group", required: true }), h("button", {}, "Open"));
  return h("details.another", {}, h("summary", {}, "Open another group"), form);
}
