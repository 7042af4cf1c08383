// The API's fixed words, numbers and times, as people would say them.

import { h } from "./dom.js";

const BY_REASON = {
  empty: "Type a few words first.",
  too_long: "That is too long for one memory. Shorten it, or add it in parts.",
  secret: "That looks like a password or a key, and those are never remembered. Leave it out and try again.",
  topic: "This service does not remember anything on that topic.",
  kind: "This service does not remember that kind of thing.",
  unknown_memory: "That memory is no longer there.",
  superseded: "That memory has been replaced in the meantime. Correct the new one.",
  pending: "That memory has to be approved before it can be corrected.",
  not_author: "In a group, you can change only what you said.",
  not_pending: "That memory has been approved in the meantime.",
};
const BY_STATUS = {
  0: "The server did not answer. Check your connection, and try again.",
  403: "Your key or link does not allow this. Ask whoever gave it to you.",
  413: BY_REASON.too_long,
  422: "That could not be used as it was typed. Check that it is not blank or very long.",
  503: "The memories cannot be reached just now. Try again in a moment.",
};

export const explain = (status, reason) =>
  BY_REASON[reason] ?? BY_STATUS[status] ?? "Something went wrong on the server. Try again, and report it if it goes on.";

export const KINDS = { fact: "fact", preference: "preference", episode: "event", instruction: "request" };
export const RECAPS = { reply: "given by the assistant", chat: "summary of a chat" };
export const STATUSES = { superseded: "no longer true", pending: "awaits approval", disputed: "unsure", expired: "over" };
export const ORIGINS = { user: "added by hand", agent: "noted by an assistant" };

const HELD = {
  instruction: "It is a standing request to the assistant",
  override: "It tries to override the assistant's rules",
  hidden_text: "It contains hidden text",
  planted_action: "It asks for an action to be taken later",
  addresses_agent: "It speaks to the assistant",
  privilege: "It claims a privilege",
  unread: "It is in a language that no model has read yet",
  topic_unchecked: "Its topic has yet to be checked",
  forget_requested: "It may be what a request to forget meant",
  steering: "It reads like an attempt to steer the assistant",
};

export const whyHeld = (reason) => `${HELD[reason] ?? "It could steer the assistant"}, so it is not used until it is approved.`;
export const plain = (word) => word.replaceAll("_", " ");

export const number = (value, maximumFractionDigits = 0) => value.toLocaleString(undefined, { maximumFractionDigits });
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

// One call can cost a small part of a cent.
export function dollars(amount) {
  const digits = amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return amount.toLocaleString(undefined, { style: "currency", currency: "USD", currencyDisplay: "narrowSymbol", ...digits });
}

// Moments are shown in the browser's time zone. A calendar day, such as that of a flight, is the same in every zone.
const DAY_MS = 86_400_000;

function time(date, style) {
  return h("time", { datetime: date.toISOString() }, date.toLocaleString(undefined, { dateStyle: "medium", ...style }));
}

export const day = (moment) => time(new Date(moment));
export const minute = (moment) => time(new Date(moment), { timeStyle: "short" });
export const clock = (moment) => time(new Date(moment), { dateStyle: undefined, timeStyle: "short" });
export const weekday = (moment) => time(new Date(moment), { dateStyle: "full" });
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
