// Building blocks. Strings only ever become text nodes, so what an agent wrote is never markup.

import { RULE_TITLES } from "./rules.js"; // served by dashboard.py

export const $ = (id) => document.getElementById(id);

/** `h("span.pill.warn", "text")`. Children that are null, false or empty are left out. */
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const titled = (title, element) => Object.assign(element, { title });

export const sessionLink = (id, element) =>
  Object.assign(element, { href: `#session=${encodeURIComponent(id)}` });

/** Replace only the children that differ, so that focus, hover and selected text survive. */
export function show(parent, ...children) {
  const wanted = children.flat().filter(Boolean);
  wanted.forEach((child, index) => {
    const present = parent.children[index];
    if (!present) parent.append(child);
    else if (present.tagName !== child.tagName || child.tagName !== "A") {
      if (!present.isEqualNode(child)) present.replaceWith(child);
    } else {
      // A link stays in place, or a click on it could be lost.
      present.setAttribute("href", child.getAttribute("href"));
      show(present, [...child.children]);
    }
  });
  while (parent.children.length > wanted.length) parent.lastElementChild.remove();
}

export const list = (parent, items, whenEmpty) =>
  show(parent, items.length ? items : h("p.empty", whenEmpty));

export const banner = (tone, title, ...text) => h(`div.banner.${tone}`, h("b", title), ...text);

const STATES = {
  running: "Running", warn: "Warned", stop: "Stopped", escalate: "Escalated",
  continue: "Cleared", success: "Succeeded", failure: "Failed", stopped: "Killed", ended: "Ended",
  confirmed: "Confirmed", waiting: "Not confirmed", ignored: "Still calling", lifted: "Lifted",
};
export const stateName = (state) => STATES[state];
export const pill = (state, text = STATES[state]) => h(`span.pill.${state}`, text);

export const ruleName = (strategy) => RULE_TITLES[strategy] ?? strategy.replaceAll("_", " ");

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const count = (n) => (n < 1e6 ? n.toLocaleString("en") : compact.format(n));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part, whole) => (part ? `${((100 * part) / whole).toFixed(1)}%` : "0%");
export function money(usd) {
  if (usd > 0 && usd < 0.01) return `$${usd.toLocaleString("en", { maximumSignificantDigits: 2 })}`;
  return `$${usd >= 1000 ? count(Math.round(usd)) : usd.toFixed(2)}`;
}
export const clock = (at, seconds = true) =>
  new Date(at * 1000).toLocaleTimeString("en-GB", { timeStyle: seconds ? "medium" : "short" });

export function duration(seconds) {
  if (seconds < 90) return `${Math.max(Math.round(seconds), 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
