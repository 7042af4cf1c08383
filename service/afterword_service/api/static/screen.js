// One showing of one view, to one caller, about one user.
//
// A view draws only inside its screen's `root`, and names only its screen's `scope`. The next screen takes that root
// off the page, so an answer that comes late changes nothing that can be seen.

import { fill, h, notify } from "./dom.js";
import { keptHere, request } from "./session.js";

export const loading = () => h("p.empty.loading", {}, "Loading…");

export function failure(error, retry) {
  return h("div.empty", { role: "alert" }, h("p", {}, error.message), h("button.more", { onclick: retry }, "Try again"));
}

export class Screen {
  root = h("div", {}, loading());
  caller = null;
  scope = {};
  namespaces = [];
  groups = [];
  kept = keptHere();
  // By memory id, what outlasts a redraw of the cards: corrections being typed, and histories that are open.
  drafts = new Map();
  opened = new Set();

  // `refused` is called if the key or token stops working while this screen is shown.
  constructor(refused) {
    this.refused = refused;
  }

  // The scope without its namespace.
  get user() {
    return { tenant_id: this.scope.tenant_id, user_id: this.scope.user_id };
  }

  get shown() {
    return this.root.isConnected;
  }

  async call(method, path, query, body) {
    // The key in use may be someone else's by now.
    if (!this.shown) throw new Error("The screen has changed.");
    try {
      return await request(method, path, query, body);
    } catch (error) {
      if (error.status === 401 && this.shown) this.refused();
      throw error;
    }
  }

  // Follows `next` until there are `enough` items or the list ends.
  async gather(path, name, query, enough = Infinity) {
    const items = [];
    let next = query.cursor;
    do {
      const page = await this.call("GET", path, { ...query, cursor: next });
      items.push(...page[name]);
      next = page.next;
    } while (next && items.length < enough);
    return { items, next };
  }

  notify(text, options) {
    if (this.shown) notify(text, options);
  }

  // A part of the screen that shows what `load` resolves to, or else why it cannot. The newest `refresh` wins.
  region(load) {
    const node = h("div", {}, loading());
    let latest = 0;
    const refresh = async (place = (draw) => draw()) => {
      const own = ++latest;
      const content = await load().catch((error) => failure(error, () => reload()));
      if (own === latest && this.shown) place(() => fill(node, content));
    };
    const reload = () => {
      fill(node, loading());
      return refresh();
    };
    return { node, refresh, reload };
  }

  // An event handler that shows its failure. While it runs, nothing else on the same card or control does.
  // `work` is given an object that lasts until it succeeds. "Try again" follows an answer that was lost, so there it
  // can note what it has asked or sent.
  action(work) {
    const run = async (control, attempt) => {
      const holder = control.closest(".card") ?? control;
      if (holder.ariaBusy) return;
      holder.ariaBusy = "true";
      this.notify("");
      try {
        await work(attempt);
      } catch (error) {
        this.notify(error.message, { failed: true, retry: error.passing && (() => run(control, attempt)) });
      } finally {
        holder.ariaBusy = null;
      }
    };
    return (event) => {
      event.preventDefault();
      run(event.currentTarget, {});
    };
  }

  dialog(title, ...content) {
    const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", {}, title), content);
    this.root.append(dialog);
    if (this.shown) dialog.showModal();
    return dialog;
  }

  // Resolves to whether `verb` was chosen. The focus starts on the harmless button, and returns afterwards.
  ask(title, body, verb) {
    const buttons = [
      h("button", { value: "", autofocus: true }, verb ? "Cancel" : "Close"),
      verb && h("button.danger.solid", { value: "yes" }, verb),
    ];
    const dialog = this.dialog(title, h("div.scrolls", {}, body), h("form.actions.end", { method: "dialog" }, buttons));
    return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
  }
}
