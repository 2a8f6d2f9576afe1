// Building the page. Every string becomes a text node, so nothing from a log or a person is ever parsed as markup.

function dress(node, [first, ...rest]) {
  const isAttributes = first?.constructor === Object;
  for (const [name, value] of Object.entries(isAttributes ? first : {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "css") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(isAttributes ? rest : [first, ...rest]));
  return node;
}

const present = (children) => children.flat(Infinity).filter((each) => each != null && each !== false && each !== "");

/** h("p.note", {id: "x"}, "text", child). The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = dress(document.createElement(tag || "div"), rest);
  node.classList.add(...classes.filter(Boolean));
  return node;
}

export const svg = (tag, ...rest) => dress(document.createElementNS("http://www.w3.org/2000/svg", tag), rest);

export const fill = (node, ...children) => node.replaceChildren(...present(children));

const drawnFrom = new WeakMap();

/** Redraws only when the data differ, so that focus, selections and half-made clicks survive a poll. */
export function keep(node, data, draw) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(node) === key) return;
  drawnFrom.set(node, key);
  fill(node, draw(data));
}

export function toast(message, kind = "bad") {
  const note = h(`.toast.${kind}`, { onclick: () => note.remove() }, message);
  fill(document.getElementById("toasts"), note);
  setTimeout(() => note.remove(), 8000);
}

/** A button that is busy while its work runs, and says why if that fails. */
export function button(label, work, { kind = "", ...attributes } = {}) {
  async function onclick() {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    await attempt(work);
    node.ariaBusy = null;
  }
  const node = h(`button.${kind}`, { type: "button", onclick, ...attributes }, label);
  return node;
}

export async function attempt(work) {
  try {
    return await work();
  } catch (error) {
    toast(error.message);
  }
}

export function form(selector, work, ...children) {
  async function onsubmit(event) {
    event.preventDefault();
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    await attempt(() => work(Object.fromEntries(new FormData(node))));
    node.ariaBusy = null;
  }
  const node = h(`form${selector}`, { onsubmit }, children);
  return node;
}

/** Gives its card most of the height. One card at a time has it. */
export function enlarger() {
  const node = button("Enlarge", () => {
    for (const each of document.querySelectorAll(".enlarge")) {
      const owner = each.closest(".card");
      each.textContent = owner.classList.toggle("large", each === node && !owner.matches(".large")) ? "Shrink" : "Enlarge";
    }
  }, { kind: "link.enlarge" });
  return node;
}

export const select = (name, label, options) =>
  h("select", { name, "aria-label": label }, options.map(([value, text]) => h("option", { value }, text ?? value)));

export const card = (title, ...children) => h("section.card", { "aria-label": title }, h("h2", title), children);

/** A text in which `backticks` mark code. */
export const inline = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const empty = (...text) => h("p.empty", text);

/** What an action gave back. A table scrolls sideways, as wrapping would ruin it. */
export const printed = ({ output, error }) => [output && h(/ \| .*\n/.test(output) ? "pre.table" : "pre", output), error && h("pre.error", error)];

export const table = (head, rows) =>
  h("table", h("thead", h("tr", head.map((name) => h("th", name)))), h("tbody", rows));

/** The frame of every screen but the drill's own. */
export function site(current, ...children) {
  const link = (href, name) => h("a", { href, "aria-current": name === current && "page" }, name);
  const links = [link("#/", "New drill"), link("#/progress", "Progress"), link("#/past", "Past drills"), link("#/watch", "Watch")];
  return [h("header.bar", brand(), h("nav", links)), h("main.sheet", children)];
}

export const brand = () =>
  h("a.brand", { href: "#/", "aria-label": "Warroom" }, h("img", { src: "drills/static/icon.svg", alt: "" }), h("span", "Warroom"));
