// For operators: what a tenant spends, how much it writes, and where its turns are.

import { fill, h, intro, row, section, table } from "./dom.js";
import { calendarDay, clock, count, dollars, minute, number, plain } from "./words.js";

const NEARLY_SPENT = 0.8;

export async function usage(screen) {
  const read = (path) => screen.call("GET", path, { tenant_id: screen.scope.tenant_id });
  const region = screen.region(async () => {
    const [spend, status, { days }] = await Promise.all(["spend", "status", "usage"].map(read));
    return [troubles(spend, status).map((each) => h("p.alarm", {}, each)), today(spend), places(status), totals(status, spend), byDay(days, spend)];
  });
  const again = h("button", { onclick: screen.action(() => region.refresh()) }, "Refresh");
  fill(screen.root, intro("Usage", "What this tenant costs, in US dollars, and where its turns are.", again), region.node);
  await region.refresh();
}

const figure = (label, value, ...notes) => h("div.figure", {}, h("dt", {}, label), h("dd.value", {}, value), h("dd.muted", {}, notes));
const figures = (title, ...list) => section(title, h("dl.figures", {}, list));
const reasons = (byReason) => Object.entries(byReason).map(([reason, total]) => `${number(total)} ${plain(reason)}`).join(", ");

function flagged(node, trouble) {
  node.classList.toggle("trouble", trouble);
  return node;
}

function troubles(spend, status) {
  const meanwhile = spend.over_budget === "wait" ? "Turns wait" : "The built-in extractor reads the turns";
  // A pause or a spent budget is told from the policy, so it shows before any turn has run into it.
  const told = spend.paused || (spend.exhausted && spend.over_budget === "wait") ? Object.values(status.waiting_tenants) : [];
  const causes = new Set([...Object.values(status.waiting_on), ...Object.values(status.waiting_tenants)]);
  return [
    spend.paused && "This tenant is paused. Its turns wait until it is resumed.",
    spend.exhausted && [`Today's budget is used up. ${meanwhile} until `, minute(spend.resets_at), ", or until the budget is raised."],
    ...[...causes].filter((cause) => !told.includes(cause)).map((cause) => `Work is held up: ${cause}`),
    status.expired_unread > 0 && `${count(status.expired_unread, "record")} left the log unread.`,
  ].filter(Boolean);
}

// Calls to a model with no price add no dollars, which must not pass for their being free.
function bill(amount, { unpriced_models }) {
  if (!unpriced_models.length) return [dollars(amount)];
  return [amount ? `${dollars(amount)} or more` : "Unknown", h("div", {}, `No price is set for ${unpriced_models.join(" or ")}.`)];
}

function today(spend) {
  const budgeted = (label, used, budget, show, [value, note] = [show(used)]) => {
    if (budget === null) return figure(label, value, "No daily budget", note);
    const spent = used >= budget;
    const level = spent ? ".spent" : used >= NEARLY_SPENT * budget ? ".nearly" : "";
    const meter = h(`meter${level}`, { value: spent ? 1 : used / budget, "aria-label": `${label} of the budget` });
    return flagged(figure(label, value, meter, `of ${show(budget)} a day`, note), spent);
  };
  return figures(
    "Today",
    budgeted("Spend", spend.dollars, spend.daily_dollars, dollars, bill(spend.dollars, spend)),
    budgeted("Tokens", spend.tokens, spend.daily_tokens, number),
    figure("Starts again", clock(spend.resets_at), "At midnight UTC"),
  );
}

function places(status) {
  const held = Object.keys(status.waiting_on).length > 0 && status.waiting > 0;
  const letters = status.dead_letters > 0 && `${count(status.dead_letters_open, "letter")} open. In all: ${reasons(status.dead_letters_by_reason)}`;
  return figures(
    "Where the turns are",
    figure("Extracted", number(status.extracted)),
    figure("In open windows", number(status.open_turns)),
    flagged(figure("Waiting", number(status.waiting), status.lag.intake > 0 && "More may be among the events that have not been read yet"), held),
    figure("Skipped", number(status.skipped), reasons(status.skipped_by_reason)),
    flagged(figure("Dead-lettered", number(status.dead_lettered + status.rejected), letters), status.dead_letters_open > 0),
  );
}

function totals(status, spend) {
  const amplification = status.write_amplification === null ? "None yet" : number(status.write_amplification, 3);
  const [cost, unpriced] = bill(status.model_cost_dollars, spend);
  return figures(
    "In all",
    figure("Write amplification", amplification, `${count(status.store_writes, "store write")} for ${count(status.paid_turns, "turn")} received`),
    figure("Model bill", cost, count(status.model_calls, "model call"), unpriced),
    figure("Claims", number(status.claims), reasons(status.refused_by_reason) && `Refused: ${reasons(status.refused_by_reason)}`),
  );
}

function byDay(days, spend) {
  const trigger = ([name, { turns, tokens }]) => h("div", {}, `${name}: ${count(turns, "turn")}, ${count(tokens, "token")}`);
  const rise = (each) => h("div.held", {}, `More ${plain(each.figure)} than usual, mostly by ${each.trigger}`);
  const line = (each) => {
    const writes = `${number(each.store_writes)} for ${count(each.turns, "turn")}`;
    const cost = each.tokens ? bill(each.dollars, spend)[0] : dollars(each.dollars);
    return row(calendarDay(each.day), cost, writes, [Object.entries(each.by_trigger).map(trigger), each.rose.map(rise)]);
  };
  return days.length > 0 && section("By day", table(["Day (UTC)", "Bill", "Store writes", "By trigger"], h("tbody", {}, days.toReversed().map(line))));
}
