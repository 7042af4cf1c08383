// Moments are shown in the browser's time zone. A calendar day, such as that of a flight, is the same in every zone.

import { h } from "./dom.js";

const DAY_MS = 86_400_000;

function time(date, style) {
  return h("time", { datetime: date.toISOString() }, date.toLocaleString(undefined, { dateStyle: "medium", ...style }));
}

export const day = (moment) => time(new Date(moment));
export const minute = (moment) => time(new Date(moment), { timeStyle: "short" });
export const calendarDay = (iso) => time(new Date(iso), { timeZone: "UTC" });

// A plan expires at the midnight after its last day, in the zone where it was said.
export function lastDay({ expires_at, happened_on }) {
  const expiry = new Date(expires_at);
  const [year, month, date] = (happened_on?.split("/").at(-1) ?? "").split("-").map(Number);
  const planned = date ? Date.UTC(year, month - 1, date) : Date.UTC(year, month, 0);
  return Math.abs(expiry - planned - DAY_MS) < DAY_MS ? calendarDay(planned) : day(expiry - 1);
}

export function span({ valid_from, valid_to }) {
  return h("span", {}, valid_to ? [day(valid_from), " to ", day(valid_to)] : ["since ", day(valid_from)]);
}
