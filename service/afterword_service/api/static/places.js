// Where a user's memories are kept: in which namespaces, and in which groups.

import { h } from "./dom.js";
import { address, asked } from "./session.js";

const named = (namespace) => namespace || "default";

export const namespaceName = (name) => h("bdi", {}, named(name) === "default" ? "General" : name);

// Unless the caller or the address names a namespace, it is the first in which the user has memories.
export async function findPlaces(screen) {
  const { caller, scope, user } = screen;
  const [{ namespaces }, { groups }] = await Promise.all([screen.call("GET", "namespaces", user), screen.call("GET", "groups", user)]);
  Object.assign(screen, { namespaces: namespaces.map(named), groups });
  scope.namespace = named(caller.namespace ?? asked().namespace ?? namespaces[0]);
}

// What a request says to reach a group's things, or with no group the user's own.
export const owner = (screen, group) => (group ? { tenant_id: screen.scope.tenant_id, group } : screen.user);

export const scopeOf = ({ tenant_id, user_id, namespace, group }) => ({ tenant_id, ...(group ? { group } : { user_id }), namespace: named(namespace) });

// The memories of the user or of a group that `query` selects, in every status and namespace.
export async function everywhere(screen, group, query) {
  const whose = owner(screen, group);
  const { namespaces } = await screen.call("GET", "namespaces", { ...screen.user, group });
  const read = (name) => screen.gather("memories", "memories", { ...whose, ...query, namespace: named(name), all: true, limit: 500 });
  return (await Promise.all(namespaces.map(read))).flatMap((each) => each.items);
}

function pills(label, lead, links) {
  const pill = ([name, href, current]) => h("a", { href, "aria-current": current && "true" }, name);
  return h("nav.pills", { "aria-label": label }, h("span.muted", {}, lead), links.map(pill));
}

// Nothing is drawn for a user who has only the default namespace.
export function namespaceTabs({ scope, namespaces }, view) {
  const names = [...new Set([...namespaces, scope.namespace])];
  if (names.every((name) => name === "default")) return null;
  const link = (namespace) => [namespaceName(namespace), address(view, { ...asked(), ...scope, namespace }), namespace === scope.namespace];
  return pills("Namespaces", "Kept apart for", names.map(link));
}

// `none` names the choice of no group, where the view has one. Nothing is drawn for a user who is in no group.
export function groupTabs({ scope, groups }, view, chosen, none) {
  const names = [...new Set([...groups, chosen].filter(Boolean))];
  const link = (group) => [h("bdi", {}, group || none), address(view, { ...scope, group }), group === (chosen ?? "")];
  return names.length > 0 && pills("Groups", none ? "Where" : "Group", (none ? ["", ...names] : names).map(link));
}
