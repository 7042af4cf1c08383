// Choosing whose memories to show, and making sure that there is such a tenant and user.

import { field, fill, h, heading, submitted } from "./dom.js";
import { address, asked, go, onlyManages } from "./session.js";

const SUGGESTED = 20;
const TYPING_MS = 200;

const knownTenants = new Set();

export function choose(screen, view, title, ...notes) {
  const { caller, scope } = screen;
  const fields = [
    !caller.tenant_id && field("Tenant", { name: "tenant_id", value: scope.tenant_id, required: true }),
    !onlyManages(caller) && [userField(screen), h("p.lead", {}, "Leave the user empty to go to the tenant's review queue.")],
  ];
  const onsubmit = submitted((whose) => go(whose.user_id ? view : "review", whose));
  title ??= onlyManages(caller) ? "Which tenant?" : "Whose memories?";
  fill(screen.root, h("form.panel", { onsubmit }, heading(title), notes, fields, h("button.solid", {}, "Open")));
  screen.root.querySelector("input").focus();
}

const usersLike = async (screen, tenant_id, like) => (await screen.call("GET", "users", { tenant_id, like, limit: SUGGESTED })).users;

// Any id can be typed, so the form works without the suggestions.
function userField(screen) {
  let typing;
  const list = h("datalist", { id: "users" });
  const suggest = async (input) => {
    const { form, value } = input;
    const tenant = form.elements.tenant_id?.value.trim() ?? screen.scope.tenant_id;
    const users = tenant ? await usersLike(screen, tenant, value).catch(() => []) : [];
    if (input.value === value) fill(list, users.map(({ user_id, former_user_ids }) => h("option", { value: user_id }, former_user_ids.join(", "))));
  };
  const soon = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => suggest(target), TYPING_MS);
  };
  return [field("User", { name: "user_id", value: screen.scope.user_id, list: "users", oninput: soon, onfocus: soon }), list];
}

// An id that was mistyped would look like a real one with nothing in it. Resolves to whether it has drawn a warning.
export async function warnOfStranger(screen, view, ofUser) {
  const { caller, scope } = screen;
  if (caller.user_id || screen.namespaces.length || screen.kept.anyway) return false;
  const id = !(await knowsTenant(screen)) ? "tenant_id" : ofUser && !(await knowsUser(screen)) ? "user_id" : null;
  if (!id) return false;
  if (scope[id] !== scope[id].trim()) {
    go(view, { ...asked(), [id]: scope[id].trim() }, { replace: true });
    return true;
  }
  const onclick = () => {
    screen.kept.anyway = true;
    go(view, asked(), { replace: true });
  };
  const users = id === "user_id" ? await usersLike(screen, scope.tenant_id, scope.user_id) : [];
  const link = ({ user_id }) => h("li", {}, h("a", { href: address(view, { tenant_id: scope.tenant_id, user_id }) }, h("bdi", {}, user_id)));
  choose(
    screen,
    view,
    id === "user_id" ? "No such user" : "No such tenant",
    h("p.lead", {}, "Nothing is known of ", h("q.strong", { dir: "auto" }, scope[id]), ": no memory and no chat. It may be mistyped, new or erased."),
    users.length > 0 && [h("p", {}, "Did you mean:"), h("ul.plain", {}, users.map(link))],
    h("p.lead", {}, h("button", { type: "button", onclick }, "Open it anyway")),
  );
  return true;
}

async function knowsTenant(screen) {
  const { tenant_id } = screen.scope;
  if (screen.caller.tenant_id || knownTenants.has(tenant_id)) return true;
  const listed = async () => (await screen.call("GET", "tenants")).tenants.some((each) => each.tenant_id === tenant_id);
  const counted = ({ paid_turns, skipped, dead_letters, store_writes }) => paid_turns + skipped + dead_letters + store_writes > 0;
  const peopled = async () => !onlyManages(screen.caller) && (await usersLike(screen, tenant_id)).length > 0;
  if ((await listed()) || counted(await screen.call("GET", "status", { tenant_id })) || (await peopled())) knownTenants.add(tenant_id);
  return knownTenants.has(tenant_id);
}

async function knowsUser(screen) {
  const { sessions } = await screen.call("GET", "sessions", { ...screen.user, all: true, limit: 1 });
  return sessions.length > 0 || screen.groups.length > 0;
}
