// The header, and moving between screens.

import { activity } from "./activity.js";
import { chats } from "./chats.js";
import { context } from "./context.js";
import { fill, h, notify } from "./dom.js";
import { askForKey, warnOfOthersLink } from "./entry.js";
import { groups } from "./groups.js";
import { memories } from "./memories.js";
import { pages } from "./pages.js";
import { findPlaces } from "./places.js";
import { review } from "./review.js";
import { failure, Screen } from "./screen.js";
import { asked, cameByLink, onlyManages, signedIn, signIn, signOut } from "./session.js";
import { trace } from "./trace.js";
import { usage } from "./usage.js";
import { choose, warnOfStranger } from "./whose.js";

const VIEWS = {
  memories: { title: "Memories", draw: memories, ofUser: true },
  chats: { title: "Chats", draw: chats, ofUser: true },
  groups: { title: "Groups", draw: groups, ofUser: true, ofGroups: true },
  pages: { title: "Pages", draw: pages, ofUser: true },
  context: { title: "Context", draw: context, ofUser: true, forOperators: true },
  trace: { title: "Trace", draw: trace, ofUser: true, forOperators: true },
  review: { title: "Review", draw: review, forOperators: true },
  usage: { title: "Usage", draw: usage, forOperators: true, ofAllNamespaces: true },
  activity: { title: "Activity", draw: activity },
};
const RECHECK_MS = 5000;

const byId = (id) => document.getElementById(id);
let current;

function keepScroll() {
  if (current?.caller) current.kept.scroll = scrollY;
}

function nextScreen() {
  current = new Screen(refused);
  fill(byId("main"), current.root);
  notify("");
  return current;
}

// `anew` says that the key has changed.
async function show({ anew = false } = {}) {
  if (anew) current = null;
  keepScroll();
  takeToken();
  const known = current?.caller;
  const screen = nextScreen();
  try {
    drawBar(screen);
    screen.caller = known ?? (await screen.call("GET", "me"));
    await draw(screen);
  } catch (error) {
    fill(screen.root, failure(error, show));
  }
  if (!screen.shown) return;
  if (known && !screen.root.contains(document.activeElement)) screen.root.querySelector("h1")?.focus({ preventScroll: true });
  scrollTo(0, screen.kept.scroll ?? 0);
}

async function draw(screen) {
  const { caller, scope } = screen;
  if (warnOfOthersLink(screen, show)) return;
  scope.tenant_id = caller.tenant_id || asked().tenant_id;
  scope.user_id = caller.user_id ?? asked().user_id;
  const offered = viewsFor(caller);
  const [, wanted, id] = location.hash.match(/^#(\w+)(?:\/(\w+))?$/) ?? [];
  const name = offered.includes(wanted) ? wanted : offered[0];
  drawBar(screen, offered, name);
  if (!scope.tenant_id || (VIEWS[name].ofUser && !scope.user_id)) return choose(screen, name);
  if (VIEWS[name].ofUser) await findPlaces(screen);
  if (!(await warnOfStranger(screen, name, VIEWS[name].ofUser))) await VIEWS[name].draw(screen, id);
}

function viewsFor(caller) {
  const reaches = ({ forOperators, ofAllNamespaces, ofGroups }) =>
    !(forOperators && caller.user_id) && !(ofAllNamespaces && caller.namespace !== null) && !(ofGroups && caller.groups?.length === 0);
  return onlyManages(caller) ? ["usage"] : Object.keys(VIEWS).filter((name) => reaches(VIEWS[name]));
}

// A link hands over a token in the fragment, which no server sees. It leaves the address bar at once.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  signIn(token, true);
  current = null;
  history.replaceState(null, "", location.pathname + location.search);
}

function refused() {
  const why = { wasIn: Boolean(current.caller), byLink: cameByLink(), hadKey: signedIn() };
  signOut();
  drawBar(nextScreen());
  askForKey(current, show, why);
}

function drawBar({ shown, caller, scope }, offered = [], name) {
  if (!shown) return;
  const link = (each) => h("a", { href: `#${each}`, "aria-current": each === name && "page" }, VIEWS[each].title);
  fill(byId("views"), offered.map(link));
  byId("views").hidden = !scope.tenant_id;
  const user = caller?.user_id ?? (VIEWS[name]?.ofUser ? scope.user_id : "all users");
  fill(byId("whose"), scope.tenant_id && [h("bdi", {}, scope.tenant_id), user && [" / ", h("bdi.strong", {}, user)]]);
  byId("switch").hidden = !scope.tenant_id || Boolean(caller.user_id);
  byId("sign-out").hidden = !signedIn();
}

// A link can expire, and a key can be revoked, while the page lies open. Any other failure can wait for a real request.
function recheck() {
  if (current.caller && !document.hidden) current.call("GET", "me").catch(() => {});
}

byId("switch").addEventListener("click", () => {
  const { caller, scope } = current;
  choose(Object.assign(nextScreen(), { caller, scope }), "memories");
});
byId("sign-out").addEventListener("click", () => {
  signOut();
  history.replaceState(null, "", location.pathname);
  show({ anew: true });
});
// The second click of a double click would land on whatever the first one brought under the pointer.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
addEventListener("keydown", (event) => {
  if (event.key === "/" && byId("filter") && !event.target.closest("input, textarea, dialog")) {
    event.preventDefault();
    byId("filter").focus();
  }
});
addEventListener("popstate", show);
addEventListener("pagehide", keepScroll);
// A page that the browser kept for Back may be from before a sign-out.
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("visibilitychange", recheck);
setInterval(recheck, RECHECK_MS);
history.scrollRestoration = "manual";
show();
