// The values that a user's attributes have now. Each is changed through its memory.

import { h, section } from "./dom.js";
import { day, plain } from "./words.js";

export function profile(byAttribute) {
  const value = (each) => h("dd", {}, h("bdi", {}, each.value), " ", h("span.muted", {}, each.disputed ? "unsure" : ["since ", day(each.since)]));
  const fields = Object.entries(byAttribute).map(([name, values]) => h("div", {}, h("dt", {}, plain(name)), values.map(value)));
  return fields.length > 0 && section("Profile", h("dl.profile", {}, fields));
}
