// The API's fixed words, as people would say them.

const BY_REASON = {
  empty: "Type a few words first.",
  too_long: "That is too long for one memory. Shorten it, or add it in parts.",
  secret: "That looks like a password or a key, and those are never remembered. Leave it out and try again.",
  topic: "This service does not remember anything on that topic.",
  kind: "This service does not remember that kind of thing.",
  unknown_memory: "That memory is no longer there. Reload the page to see what is.",
  superseded: "That memory has changed since this page was loaded. Reload the page, and correct the new one.",
  pending: "That memory has to be approved before it can be corrected.",
  not_pending: "Someone has already decided on that memory. Reload the page to see how.",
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
