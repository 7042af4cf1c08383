// Signing in, and choosing whose memories to show.

import { field, fill, h, heading, submitted } from "./dom.js";
import { address, go, onlyManages, signIn } from "./session.js";

const NEW_LINK = "Go back to the app that sent you here, and open your memories from there again.";

export function askForKey(screen, show, { wasIn, byLink, hadKey }) {
  const onsubmit = submitted(({ secret }) => {
    signIn(secret);
    show();
  });
  const secret = field("Key or token", { name: "secret", type: "password", required: true });
  const form = h("form", { onsubmit }, secret, h("button.solid", {}, "Sign in"));
  const content = byLink
    ? [heading("This link has expired"), h("p.lead", {}, `Links work for a short time, to keep your memories private. ${NEW_LINK}`), h("details", {}, h("summary", {}, "Sign in with a key"), form)]
    : [heading("Sign in"), h("p.lead", {}, `Paste your key. It is kept in this tab only. No key? ${NEW_LINK}`), form];
  fill(screen.root, h("div.panel", {}, content));
  screen.root.querySelector(byLink ? "h1" : "input").focus();
  if (byLink || !hadKey) return;
  const problem = wasIn ? "That key or token has ended. Sign in with a new one." : "That key or token is wrong, or has ended. Check that you copied all of it.";
  screen.notify(problem, { failed: true });
}

export function choose(screen, view) {
  const { caller, scope } = screen;
  const fields = [
    !caller.tenant_id && field("Tenant", { name: "tenant_id", value: scope.tenant_id, required: true }),
    !onlyManages(caller) && [
      field("User", { name: "user_id", value: scope.user_id, list: "users" }),
      h("p.lead", {}, "Leave the user empty to go to the tenant's review queue."),
      scope.tenant_id && suggestedUsers(screen),
    ],
  ];
  const onsubmit = submitted((whose) => go(whose.user_id ? view : "review", whose));
  const title = heading(onlyManages(caller) ? "Which tenant?" : "Whose memories?");
  fill(screen.root, h("form.panel", { onsubmit }, title, fields, h("button.solid", {}, "Open")));
  screen.root.querySelector("input").focus();
}

// Any id can be typed, so the form works without these.
function suggestedUsers(screen) {
  const list = h("datalist", { id: "users" });
  const suggest = ({ users }) => fill(list, users.map(({ user_id }) => h("option", { value: user_id })));
  screen.call("GET", "users", { tenant_id: screen.scope.tenant_id }).then(suggest, () => {});
  return list;
}

// Nothing is drawn for a user who has only the default namespace.
export function namespaceTabs({ scope, namespaces }, view) {
  const names = [...new Set([...namespaces, scope.namespace])];
  if (names.every((name) => name === "default")) return null;
  const tab = (namespace) =>
    h("a", { href: address(view, { ...scope, namespace }), "aria-current": namespace === scope.namespace && "true" }, namespaceName(namespace));
  return h("nav.namespaces", { "aria-label": "Namespaces" }, h("span.muted", {}, "Kept apart for"), names.map(tab));
}

export const namespaceName = (name) => h("bdi", {}, !name || name === "default" ? "General" : name);
