// Spend, traffic and stops over a range: a figure and a chart for each.

import { columns } from "./charts.js";
import { $, show } from "./dom.js";
import { count, money, percent, plural } from "./format.js";

export function drawFigures({ total, series }) {
  const warnings = byRule(total.decisions).reduce((sum, rule) => sum + rule.warn, 0);
  const texts = {
    "calls": count(total.calls),
    "calls-note": `calls, ${percent(total.errors, total.calls)} failed${total.turns ? `; ${plural(total.turns, "turn")}` : ""}`,
    "kill-count": count(total.kills),
    "kills-note": `stopped, ${plural(warnings, "warning")}`,
    "cost": money(total.cost_usd),
    "cost-note": plural(total.tokens, "token"),
  };
  for (const [id, text] of Object.entries(texts)) show($(id), text);

  const traffic = { calls: (p) => p.calls - p.errors, errors: (p) => p.errors, turns: (p) => p.turns };
  columns($("traffic-chart"), series, traffic, {
    describe: (p) => `${plural(p.calls, "call")}, ${plural(p.errors, "error")}, ${plural(p.turns, "model turn")}`,
  });
  columns($("stops-chart"), series, { kills: (p) => p.kills, warnings: (p) => p.warnings }, {
    describe: (p) => `${plural(p.kills, "stop")}, ${plural(p.warnings, "warning")}`,
  });
  columns($("spend-chart"), series, { cost_usd: (p) => p.cost_usd }, {
    format: money, describe: (p) => money(p.cost_usd),
  });
}

/** Enforced warnings, stops and escalations for each strategy. Success is none of those. */
export function byRule(decisions) {
  const rules = new Map();
  for (const [name, number] of Object.entries(decisions)) {
    const [action, strategy] = name.split(" ");
    if (action === "shadow" || action === "continue" || strategy === "contract_met") continue;
    if (!rules.has(strategy)) rules.set(strategy, { strategy, warn: 0, stop: 0, escalate: 0 });
    rules.get(strategy)[action] = number;
  }
  return [...rules.values()].sort((a, b) => b.stop - a.stop || b.warn - a.warn);
}
