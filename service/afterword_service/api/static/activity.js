// The audit log: a user's own, or for an operator the whole tenant's.

import { fill, h, intro, row, table } from "./dom.js";
import { paged } from "./lists.js";
import { minute, plain } from "./words.js";

const DEEDS = {
  correct: "Corrected a memory",
  approve: "Approved a memory",
  reject: "Rejected a memory",
  forget: "Forgot a memory",
  export: "Exported the memories",
  import: "Imported memories",
  trace: "Traced a chat",
  merge: "Joined two accounts",
  erase: "Erased the memories",
  create_key: "Made a key",
  revoke_key: "Revoked a key",
};
const ACTORS = { token: "An assistant, or another link of yours", key: "The service", cli: "An operator", local: "An operator", mcp: "An assistant", event: "The chat app" };

export async function activity(screen) {
  const { caller, scope } = screen;
  const own = Boolean(caller.user_id);
  const by = (actor) => (actor === caller.actor ? "You" : (ACTORS[actor.split(":")[0]] ?? actor));
  const deed = (action, group) => [DEEDS[action] ?? plain(action), group && [" in ", h("bdi", {}, group)]];
  const render = ({ at, action, user_id, actor, group }) =>
    row(minute(at), deed(action, group), ...(own ? [by(actor)] : [h("bdi", {}, user_id ?? "all"), h("code", {}, actor)]));
  const items = h("tbody");
  const frame = table(own ? ["When", "What", "By"] : ["When", "What", "User", "By"], items);
  const query = own ? scope : { tenant_id: scope.tenant_id };
  const log = paged(screen, { path: "audit", name: "entries", query, items, frame, render, nothing: "Nothing has been done yet." });
  const lead = "Who asked for what, and when. This log holds no text of any memory.";
  fill(screen.root, intro("Activity", lead), log.node);
  await log.refresh();
}
