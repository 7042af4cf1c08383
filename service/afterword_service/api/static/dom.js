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
export const empty = (...text) => h("p.empty", {}, text);
export const said = (text) => h("p.said", { dir: "auto" }, text);
export const section = (title, ...content) => h("section", { "aria-label": title }, h("h2.group", {}, title), content);

export function intro(title, lead, actions) {
  return [h("div.title", {}, heading(title), actions && h("div.actions", {}, actions)), h("p.lead", {}, lead)];
}

export function field(label, attributes) {
  return h("label.field", {}, h("span", {}, label), h("input", { autocomplete: "off", ...attributes }));
}

export function table(columns, body) {
  return h("table", {}, h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)))), body);
}

export const row = (...cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell)));

// A handler for a form that gives `submit` the fields by name.
export const submitted = (submit) => (event) => {
  event.preventDefault();
  submit(Object.fromEntries(new FormData(event.currentTarget)));
};

let fading;

// A failure stays until it is dismissed, or until something else is done.
export function notify(text, { failed = false, retry } = {}) {
  const notice = document.getElementById("notice");
  const dismiss = () => notify("");
  fill(notice, text, retry && h("button", { onclick: retry }, "Try again"), failed && h("button", { onclick: dismiss }, "Dismiss"));
  notice.classList.toggle("failed", failed);
  clearTimeout(fading);
  if (text && !failed) fading = setTimeout(dismiss, 5000);
}
