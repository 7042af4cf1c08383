// Exporting and erasing all of a user's memories, in every namespace that the caller reaches.

import { h } from "./dom.js";
import { namespaceName } from "./places.js";
import { count, day, minute } from "./words.js";

const wholeUser = ({ scope, caller }) => ({ ...scope, namespace: caller.namespace == null ? null : scope.namespace });
const memories = (n) => count(n, "memory", "memories");
const bullets = (items) => h("ul.plain", {}, items.map((item) => h("li", {}, item)));

export async function download(screen) {
  const exported = await screen.call("GET", "export", wholeUser(screen));
  if (!screen.shown) return;
  const href = URL.createObjectURL(new Blob([JSON.stringify(exported, null, 2)], { type: "application/json" }));
  h("a", { href, download: "memories.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  screen.notify(`Exported ${memories(exported.memories.length)}.`);
}

// `erased` is called before the receipt shows, and is not waited for.
export async function erase(screen, attempt, erased) {
  const again = attempt.agreed;
  attempt.agreed ||= await screen.ask("Erase everything?", await warning(screen), "Erase");
  if (!attempt.agreed) return;
  const progress = screen.dialog("Erasing…", h("p", {}, "This can take a minute. Stay on this page to get your receipt."));
  const receipt = await screen.call("DELETE", "memories", wholeUser(screen)).finally(() => progress.close());
  // An erasure whose answer was lost has left nothing for this one to count.
  if (again) receipt.memories = null;
  erased();
  await screen.ask(receipt.complete ? "Erased" : "The erasure is under way", [summary(receipt), remains(receipt)]);
}

async function warning(screen) {
  const { namespaces } = await screen.call("GET", "namespaces", screen.user);
  return [
    h("p", {}, "Every memory of ", h("bdi.strong", {}, screen.scope.user_id), " goes, with its history and the words it came from."),
    namespaces.some(Boolean) && [h("p", {}, "That is all that is kept for:"), bullets(namespaces.map(namespaceName))],
    h("p", {}, "So does all that this user said in any group. What other members said stays."),
    h("p.muted", {}, "This cannot be undone. Export first if you want a copy."),
  ];
}

function summary({ complete, memories: total, user_id, erased_at, gone, groups }) {
  const what = [total === null ? "All memories" : memories(total), " of ", h("bdi.strong", {}, user_id)];
  if (!complete) {
    return h("p", {}, what, " will be erased, as asked on ", minute(erased_at), ". There is no need to ask again. Reload the page in a few minutes to check.");
  }
  return [
    h("p", {}, what, total === 1 ? " was" : " were", " erased on ", minute(erased_at), "."),
    h("h3", {}, "Gone"),
    h("div.gone", {}, bullets(gone)),
    groups?.length > 0 && [h("h3", {}, "From these groups"), bullets(groups.map((each) => h("bdi", {}, each)))],
  ];
}

// The receipt names topics and servers. People get the gist, and can unfold the rest.
function remains({ remains: places }) {
  if (!places.length) return h("p", {}, "No copy of the text is left in this service.");
  const ends = places.filter((each) => each.until).map((each) => new Date(each.until));
  const gist = [
    ends.length > 0 && ["Copies in the service's logs are no longer used, and will be deleted by ", day(Math.max(...ends)), "."],
    ends.length < places.length && "Some places, such as an AI provider or a database's files, may keep a copy for longer. Ask whoever runs this service for how long.",
  ];
  const place = ({ place: name, until, note }) => [name, until && [", until ", day(until)], h("span.muted", {}, note)];
  return [h("h3", {}, "Remains"), bullets(gist.filter(Boolean)), h("details", {}, h("summary", {}, "Each place"), bullets(places.map(place)))];
}
