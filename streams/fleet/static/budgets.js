// Draws the budgets across sessions: a card for each, and a banner for each that needs a person.

import { sized } from "./charts.js";
import { $, banner, empty, h, show } from "./dom.js";
import { count, dateTime, money } from "./format.js";

const NAMED = 5; // scopes, in a banner
const TONES = { continue: "good", warn: "warn", stop: "stop" };

export function drawBudgets(budgets) {
  show($("budgets"), budgets.map(card));
}

export const budgetBanners = (budgets, paused) =>
  budgets.flatMap((budget) => [reached(budget, paused), budget.full && full(budget)]);

/** What the budget has a cap for each of, if anything. */
const kind = ({ label, agent }) => label ?? (agent && "agent");

function card({ name, settings, until, scopes, scope_count }) {
  const whose = kind(settings) ? `for each ${kind(settings)}` : "for all sessions together";
  const notes = [
    `${money(settings.max_cost_usd)} per ${settings.per} ${whose}, until ${dateTime(until, false)}`,
    settings.shadow && "shadow",
    scope_count > scopes.length && `the ${scopes.length} of ${count(scope_count)} nearest to the cap`,
  ];
  const body = scopes.length ? h("div.bars", scopes.map(row)) : empty("Nothing spent yet.");
  return h("div.card", h("h2", `Budget ${name}`, h("small", notes.filter(Boolean).join(" · "))), h("div.scroll", body));
}

function row({ value, spent_usd, cap_usd, level, extensions }) {
  return [
    h("span.name", value || "all"),
    h("span.track", sized(h(`i.${TONES[level]}`), "width", Math.min(spent_usd / cap_usd, 1))),
    h("span", `${money(spent_usd)} of ${money(cap_usd)}`, extensions.length > 0 && h("span.dim", " extended")),
  ];
}

function reached({ name, settings, until, scopes }, paused) {
  const values = scopes.filter((scope) => scope.level === "stop").map((scope) => scope.value);
  if (!values.length || settings.shadow) return null;
  const named = `${kind(settings)} ${values.slice(0, NAMED).join(", ")}${values.length > NAMED ? ", …" : ""}`;
  const effect = paused ? "only warned during the pause" : `stopped until ${dateTime(until, false)}`;
  const command = `loopwarden budget extend ${name}${kind(settings) ? " VALUE" : ""} --usd N`;
  return banner(
    "stop", `Budget ${name} reached`,
    `${kind(settings) ? `Sessions of ${named}` : "All sessions"} are ${effect}.`,
    h("p", "To allow more: ", h("code", command)),
  );
}

const full = ({ name, scope_count }) =>
  banner("bad", `Budget ${name} is full`, `Values beyond these ${count(scope_count)} are not capped in this period.`);
