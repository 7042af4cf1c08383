// Signing in, choosing whose memories to show, and moving between views.

import { action, empty, field, fill, h, heading, notify } from "./dom.js";
import { pages } from "./pages.js";
import { call, session, signedIn, signIn, signOut } from "./session.js";
import * as views from "./views.js";

const byId = (id) => document.getElementById(id);
const main = byId("main");

async function show() {
  takeToken();
  try {
    session.caller = await call("GET", "me");
    const { caller } = session;
    const query = new URLSearchParams(location.search);
    session.tenant_id = caller.tenant_id ?? query.get("tenant_id") ?? "";
    session.user_id = caller.user_id ?? query.get("user_id") ?? "";
    const offered = caller.user_id ? ["memories", "pages", "activity"] : ["memories", "pages", "review", "activity"];
    const [, asked, id] = location.hash.match(/^#(\w+)(?:\/(\w+))?$/) ?? [];
    const name = offered.includes(asked) ? asked : "memories";
    drawBar(offered, name);
    if (!session.tenant_id || (["memories", "pages"].includes(name) && !session.user_id)) return choose();
    await (name === "pages" ? pages(main, id) : views[name](main));
  } catch (error) {
    if (error.status !== 401) return fill(main, empty(error.message));
    if (signedIn()) notify(error.message, true);
    signOut();
    Object.assign(session, { caller: null, tenant_id: "", user_id: "" });
    drawBar([]);
    askForKey();
  }
}

// A link hands over a token in the fragment, which no server sees. It leaves the address bar at once.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  signIn(token);
  history.replaceState(null, "", location.pathname + location.search);
}

function drawBar(offered, current) {
  byId("views").hidden = !session.tenant_id;
  for (const link of byId("views").children) {
    link.hidden = !offered.includes(link.hash.slice(1));
    link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
  }
  const user = session.user_id && [" / ", h("bdi.strong", {}, session.user_id)];
  fill(byId("whose"), session.tenant_id && [h("bdi", {}, session.tenant_id), user]);
  byId("switch").hidden = !session.tenant_id || Boolean(session.caller.user_id);
  byId("sign-out").hidden = !signedIn();
}

function panel(title, lead, fields, verb, submit) {
  const onsubmit = action(async (form) => {
    submit(new FormData(form));
    await showAndFocus();
  });
  fill(main, h("form.panel", { onsubmit }, heading(title), h("p.lead", {}, lead), fields, h("button.solid", {}, verb)));
  main.querySelector("input").focus();
}

function askForKey() {
  const secret = field("Key or token", { name: "secret", type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  panel("Sign in", "It is kept in this tab only.", secret, "Sign in", (data) => signIn(data.get("secret")));
}

function choose() {
  const fields = [
    !session.caller.tenant_id && field("Tenant", { name: "tenant_id", value: session.tenant_id, required: true }),
    field("User", { name: "user_id", value: session.user_id }),
  ];
  const lead = "Leave the user empty to go to the tenant's review queue.";
  panel("Whose memories?", lead, fields, "Open", (data) =>
    history.pushState(null, "", `?${new URLSearchParams(data)}#${data.get("user_id") ? "memories" : "review"}`),
  );
}

async function showAndFocus() {
  await show();
  if (!main.contains(document.activeElement)) main.querySelector("h1")?.focus();
}

byId("switch").addEventListener("click", choose);
byId("sign-out").addEventListener("click", () => {
  signOut();
  show();
});
addEventListener("popstate", showAndFocus);
addEventListener("keydown", (event) => {
  if (event.key === "/" && byId("filter") && !event.target.closest("input, dialog")) {
    event.preventDefault();
    byId("filter").focus();
  }
});
show();
