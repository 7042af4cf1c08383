// For operators: what a tenant spends, how much it writes, and where its turns are.

import { minute } from "./dates.js";
import { count, fill, h, intro, section } from "./dom.js";
import { plain } from "./words.js";

const number = (value, maximumFractionDigits = 0) => value.toLocaleString(undefined, { maximumFractionDigits });

// One call can cost a small part of a cent.
export function dollars(amount) {
  const digits = amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return amount.toLocaleString(undefined, { style: "currency", currency: "USD", currencyDisplay: "narrowSymbol", ...digits });
}

export async function usage(screen) {
  const region = (path, draw) => screen.region(() => screen.call("GET", path, { tenant_id: screen.scope.tenant_id }).then(draw));
  const regions = [region("spend", today), region("status", totals)];
  const refresh = () => Promise.all(regions.map((each) => each.refresh()));
  const again = h("button", { onclick: screen.action(refresh) }, "Refresh");
  fill(screen.root, intro("Usage", "What this tenant costs. Dollars are US dollars, from the known prices of its models.", again), regions.map((each) => each.node));
  await refresh();
}

const figure = (label, value, ...notes) => h("div.figure", {}, h("dt", {}, label), h("dd.value", {}, value), h("dd.muted", {}, notes));
const figures = (title, ...list) => section(title, h("dl.figures", {}, list));

function today(spend) {
  const budgeted = (label, used, budget, show) =>
    figure(label, show(used), budget === null ? "No daily budget" : [h("meter", { value: used, max: budget, "aria-label": `${label} of the budget` }), `of ${show(budget)} a day`]);
  const meanwhile = spend.over_budget === "wait" ? "Turns wait" : "The built-in extractor reads the turns";
  return [
    spend.exhausted && h("p.held", {}, `Today's budget is used up. ${meanwhile} until `, minute(spend.resets_at), ", or until the budget is raised."),
    figures(
      "Today",
      budgeted("Spend", spend.dollars, spend.daily_dollars, dollars),
      budgeted("Tokens", spend.tokens, spend.daily_tokens, number),
      figure("Starts again", new Date(spend.resets_at).toLocaleTimeString(undefined, { timeStyle: "short" }), "At midnight UTC"),
    ),
  ];
}

function totals(status) {
  const reasons = (byReason) => Object.entries(byReason).map(([reason, total]) => `${number(total)} ${plain(reason)}`).join(", ");
  const amplification = status.write_amplification === null ? "None yet" : number(status.write_amplification, 3);
  return [
    Object.values(status.waiting_tenants).map((cause) => h("p.held", {}, `This tenant's turns wait: ${cause}`)),
    figures(
      "In all",
      figure("Write amplification", amplification, `${count(status.store_writes, "store write")} for ${count(status.turns, "turn")}`),
      figure("Model bill", dollars(status.model_cost_dollars), count(status.model_calls, "model call")),
      figure("Claims", number(status.claims), reasons(status.refused_by_reason) && `Refused: ${reasons(status.refused_by_reason)}`),
    ),
    figures(
      "Where the turns are",
      figure("Extracted", number(status.extracted)),
      figure("In open windows", number(status.open_turns)),
      figure("Waiting", number(status.waiting)),
      figure("Skipped", number(status.skipped), reasons(status.skipped_by_reason)),
      figure("Dead-lettered", number(status.dead_lettered)),
    ),
  ];
}
