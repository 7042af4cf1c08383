// Signing in, and links that the key in use does not reach.

import { field, fill, h, heading, submitted } from "./dom.js";
import { asked, go, signIn, signOut } from "./session.js";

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

// Whether the address names another tenant, user or namespace than the caller's. If so, it says that.
export function warnOfOthersLink(screen, show) {
  const { tenant_id, user_id, namespace } = screen.caller;
  const own = [["tenant", "tenant_id", tenant_id], ["user", "user_id", user_id], ["namespace", "namespace", namespace === "" ? "default" : namespace]];
  const [what, name, mine] = own.find(([, key, value]) => value && ![value, value.trim()].includes(asked()[key]?.trim() || value)) ?? [];
  if (!what) return false;
  const another = () => {
    signOut();
    show({ anew: true });
  };
  const buttons = [h("button.solid", { onclick: another }, "Use another key"), h("button", { onclick: () => go("", {}) }, "Open ", h("bdi", {}, mine))];
  const lead = [`It is for the ${what} `, h("bdi.strong", {}, asked()[name]), ", and you are signed in for ", h("bdi.strong", {}, mine), "."];
  fill(screen.root, h("div.panel", {}, heading(`This link is for another ${what}`), h("p.lead", {}, lead), h("div.actions", {}, buttons)));
  return true;
}
