// The review queue: every stop and shadow stop that is kept, to be marked right or wrong.

import { opening } from "./address.js";
import { decisionEntry } from "./details.js";
import { $, show } from "./dom.js";
import { stopEntry } from "./entries.js";
import { KILL_NAMES, dateTime, ruleName } from "./format.js";
import { PagedList } from "./lists.js";
import { toastRefusal } from "./prompts.js";

const filters = $("filters");

const queue = new PagedList("queue", {
  route: "stops",
  row: (stop) => opening("stop", stop.id, stopEntry(stop)),
  sorts: { at: "Newest first", cost_usd: "By spend" },
  whenEmpty: "No stop matches these filters.",
});

const shadow = new PagedList("shadow", {
  route: "shadow",
  row: decisionEntry,
  whenEmpty: "No agent or rule in shadow mode has had a decision.",
});

export const refreshReview = () => Promise.all([refreshQueue(), shadow.refresh()]);

async function refreshQueue() {
  const answer = await queue.refresh(Object.fromEntries(new FormData(filters)));
  if (!answer) return;
  const { strategies, dropped_before } = answer;
  show($("queue-note"), dropped_before && `those before ${dateTime(dropped_before, false)} were dropped for space`);
  const rules = filters.elements.strategy;
  const listed = new Set([...rules.options].map((option) => option.value));
  for (const name of strategies) if (!listed.has(name)) rules.add(new Option(ruleName(name), name));
}

for (const [value, label] of Object.entries(KILL_NAMES)) filters.elements.kill.add(new Option(label, value));
filters.oninput = () => refreshQueue().catch(toastRefusal);
filters.onsubmit = (event) => event.preventDefault();
