// Building blocks. Strings only ever become text nodes, so what an agent wrote is never markup.

import { stateName } from "./format.js";

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

/** `h("span.pill.warn", "text")`. Children that are null, false or empty are left out. */
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...present(children));
  return element;
}

export const titled = (title, element) => Object.assign(element, { title });

/** Give `parent` these children by changing those it has, so that focus and selected text survive. */
export function show(parent, ...children) {
  const wanted = [...h("div", children).childNodes];
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (old) update(old, child);
    else parent.append(child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

/** Make `old` look like `fresh`. Event handlers are not copied. */
export function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old instanceof Text) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (name === "style") old.style.cssText = value; // the content security policy forbids the attribute
    else old.setAttribute(name, value);
  }
  show(old, [...fresh.childNodes]);
}

/** Give `parent` exactly these elements, and move none that is already in order. */
export function arrange(parent, elements) {
  const wanted = new Set(elements);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const element of elements) {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
  }
}

export const empty = (text) => h("p.empty", text);

export const banner = (tone, title, ...text) => h(`div.banner.${tone}`, h("b", title), " ", text);

export const pill = (state, text = stateName(state)) => h(`span.pill.${state}`, text);

/** A list of `{term: value}`. Terms with no value are left out. */
export const terms = (values) =>
  h("dl", Object.entries(values).map(([term, value]) => value && [h("dt", term), h("dd", value)]));

export const table = (heads, body) =>
  h("table", h("thead", h("tr", heads.map((head) => h("th", head)))), body);

export const tableRow = (...cells) =>
  h("tr", cells.map((cell) => (cell instanceof Node ? cell : h("td", cell))));

/** Text with a button that copies it; prompts.js handles the click. */
export const copyable = (text) => h("div.copyable", h("pre", text), h("button.copy", "Copy"));
