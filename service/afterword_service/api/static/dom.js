// Building blocks. Text enters the page only through `h`, as text nodes, so it is never parsed as markup.

export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  fill(node, children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

export const heading = (title) => h("h1", { tabindex: -1 }, title);
export const empty = (text) => h("p.empty", {}, text);
export const count = (n, one, many = `${one}s`) => `${n} ${n === 1 ? one : many}`;

export function when(iso, withTime = false) {
  const style = withTime ? { dateStyle: "medium", timeStyle: "short" } : { dateStyle: "medium" };
  return h("time", { datetime: iso }, new Date(iso).toLocaleString(undefined, style));
}

export function field(label, attributes) {
  return h("label.field", {}, h("span", {}, label), h("input", { autocomplete: "off", ...attributes }));
}

let fading;

export function notify(text, failed = false) {
  const notice = document.getElementById("notice");
  notice.textContent = text;
  notice.classList.toggle("failed", failed);
  clearTimeout(fading);
  fading = setTimeout(() => (notice.textContent = ""), failed ? 12000 : 5000);
}

// An event handler that runs once at a time, and shows its failure.
export function action(work) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    const control = event.currentTarget;
    busy = true;
    control.setAttribute("aria-busy", "true");
    try {
      await work(control);
    } catch (error) {
      notify(error.message, true);
    } finally {
      busy = false;
      control.removeAttribute("aria-busy");
    }
  };
}

// Resolves to whether `verb` was chosen. The focus starts on the harmless button, and returns afterwards.
export function ask(title, body, verb) {
  const buttons = [
    h("button", { value: "", autofocus: true }, verb ? "Cancel" : "Close"),
    verb && h("button.danger.solid", { value: "yes" }, verb),
  ];
  const form = h("form.actions.end", { method: "dialog" }, buttons);
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), body, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
