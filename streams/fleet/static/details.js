// Dead letters and shadow decisions: a row for each, and the drawer that it opens.

import { opening } from "./address.js";
import { $, empty, h, pill, show, terms, titled } from "./dom.js";
import { entry, sessionLink } from "./entries.js";
import { count, dateTime, joined, plural, ruleName } from "./format.js";

const REMEMBERED = 500;
const WOULD = { warn: "Would warn", stop: "Would stop", escalate: "Would escalate", continue: "Would clear" };

// The fleet app has no route for a single one, so a drawer shows what its row was drawn from.
const listed = new Map();

function row(drawer, item, link) {
  const id = String(item.id);
  listed.delete(id);
  listed.set(id, item);
  if (listed.size > REMEMBERED) listed.delete(listed.keys().next().value);
  return opening(drawer, id, link);
}

export function letterEntry(letter) {
  const { reason, at, key, agent, text } = letter;
  return row("letter", letter, h(
    "a.entry",
    h("span.who", reason),
    h("span.aside.dim", joined(key, agent, dateTime(at))),
    titled(text, h("code.why", text)),
  ));
}

const would = ({ action }) => pill(action, WOULD[action]);

export const decisionEntry = (decision) =>
  row("decision", decision, entry(decision, would(decision), dateTime(decision.at)));

const letterDetails = ({ reason, at, key, agent, origin, request, size, value }) => [
  terms({
    "Rejected": dateTime(at),
    "Why": reason,
    "Key": !request && (key === null ? "none" : sessionLink(key)),
    "Agent": !request && (agent ?? "unknown"),
    "Origin": origin && `${origin.topic}, partition ${origin.partition}, offset ${origin.offset}`,
    "Size": !request && plural(size, "byte"),
    "Sender": request?.sender,
    "Program": request?.user_agent,
    "Request": request && `${request.route}, answered with ${request.status}`,
    "Times": request && count(request.count),
  }),
  value && h("pre", value),
  request && h("p.dim", "A gateway refused it, and keeps no bodies."),
];

const decisionDetails = (decision) => terms({
  "Decision": [would(decision), " Not enforced."],
  "Session": sessionLink(decision.session_id),
  "Agent": decision.agent ?? "unknown",
  "Run": decision.run_id,
  "Decided": dateTime(decision.at),
  "Rule": ruleName(decision.strategy),
  "Why": decision.reason,
  "Id": decision.id,
});

function drawer(title, details) {
  function refresh(id) {
    const item = listed.get(id);
    show($("details"), item ? details(item) : empty("It is not on the open page of its list."));
  }
  return { refresh, open: () => show($("drawer-title"), title) };
}

export const letterDrawer = drawer("Dead letter", letterDetails);
export const decisionDrawer = drawer("Shadow decision", decisionDetails);
