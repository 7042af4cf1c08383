// The chats of a user or of one of their groups, by day and in every namespace, each with its summary and with what was remembered from it.

import { card, redraw } from "./card.js";
import { field, fill, h, intro, said } from "./dom.js";
import { paged } from "./lists.js";
import { everywhere, groupTabs, owner } from "./places.js";
import { address, asked } from "./session.js";
import { clock, count, minute, weekday } from "./words.js";

export async function chats(screen) {
  const [holder, { group }] = [h("div"), asked()];
  const draw = () => {
    const list = listOf(screen, group);
    fill(holder, list.node);
    return list.refresh();
  };
  const dayField = (label, name) => {
    const onchange = ({ target }) => {
      screen.kept[name] = target.value;
      draw();
    };
    return field(label, { type: "date", value: screen.kept[name], max: "9999-12-30", onchange });
  };
  const lead = screen.caller.user_id
    ? "What each chat was about, and what was remembered from it."
    : "The user's chats, newest first. A trace says what became of each turn.";
  const tabs = groupTabs(screen, "chats", group, "Private");
  fill(screen.root, intro("Chats", lead), tabs, h("div.fields.days", {}, dayField("From", "from"), dayField("To", "to")), holder);
  await draw();
}

function listOf(screen, group) {
  const [from, to] = screen.kept.from && screen.kept.to ? [screen.kept.from, screen.kept.to].sort() : [screen.kept.from, screen.kept.to];
  const moment = (day, time) => day && new Date(`${day}T${time}`).toISOString();
  const query = { ...owner(screen, group), all: true, since: moment(from, "00:00"), until: moment(to, "23:59:59.999") };
  let lastDay;
  const render = (each) => {
    const day = weekday(each.ended_at);
    const title = day.textContent !== lastDay && h("h2.group", {}, day);
    lastDay = day.textContent;
    return h("li", {}, title, chat(screen, each));
  };
  const nothing = from || to ? "There is no chat on those days." : "There are no chats. One that left no memory is listed only for a while.";
  return paged(screen, { path: "sessions", name: "sessions", query, items: h("ol.cards"), render, nothing });
}

function chat(screen, { session_id, started_at, ended_at, turns, summary, group }) {
  const oneDay = new Date(started_at).toDateString() === new Date(ended_at).toDateString();
  const [began, ended] = [oneDay ? clock(started_at) : minute(started_at), clock(ended_at)];
  const operator = !screen.caller.user_id;
  const meta = [h("span.strong", {}, began, began.textContent !== ended.textContent && [" to ", ended]), h("span", {}, count(turns, "turn"))];
  const text = h("div", {}, summary && said(summary));
  const trace = h("a", { href: address("trace", { ...screen.user, group, session_id }), "aria-label": `Trace: ${session_id}` }, "Trace");
  return h(
    "div.chat",
    {},
    h("div.top", {}, h("p.meta", {}, meta, operator && h("code", {}, session_id)), operator && trace),
    text,
    remembered(screen, group, session_id, text),
  );
}

// `summary` is drawn again after a change, since it may have been corrected or forgotten.
function remembered(screen, group, session_id, summary) {
  const changed = async (memory) => {
    fill(summary);
    await redraw(region, memory);
    const { sessions } = await screen.call("GET", "sessions", { ...owner(screen, group), all: true, session_id });
    fill(summary, sessions[0]?.summary && said(sessions[0].summary));
  };
  const region = screen.region(async () => {
    const cards = (await everywhere(screen, group, { session_id })).map((memory) => card(screen, memory, changed));
    return cards.length ? h("ul.cards", {}, cards) : h("p.muted", {}, "No memory comes from this chat so far.");
  });
  return h("details", { ontoggle: ({ target }) => target.open && region.refresh() }, h("summary", {}, "What was remembered"), region.node);
}
