// Where the money went over a range, and what the stops saved.

import { address, markCurrent } from "./address.js";
import { get } from "./api.js";
import { drawBudgets } from "./budgets.js";
import { bars } from "./charts.js";
import { $, empty, h, show, table, tableRow, titled } from "./dom.js";
import { byRule, drawFigures } from "./figures.js";
import { count, dateTime, money, percent, ruleName } from "./format.js";
import { PagedList } from "./lists.js";
import { drawSavings } from "./savings.js";

const SPANS = [300, 900, 3600, 86400, 604800, 2592000];
const USUAL_SPAN = 3600;
const LONG_RANGE_REFRESH_SECONDS = 10;

// Each column's heading and cell, by the field that it is sorted by.
const COLUMNS = {
  cost_usd: ["spend", (row) => money(row.cost_usd)],
  tokens: ["tokens", (row) => count(row.tokens)],
  calls: ["calls", (row) => count(row.calls)],
  errors: ["failed", (row) => h(row.errors > row.calls / 4 ? "td.bad" : "td", percent(row.errors, row.calls))],
  turns: ["turns", (row) => count(row.turns)],
  kills: ["stops", (row) => count(row.kills)],
};

function totals(by, fields, whenEmpty) {
  const orders = fields.map((field) => [field, `By ${field === "errors" ? "failures" : COLUMNS[field][0]}`]);
  const list = new PagedList(`${by}s`, {
    route: "totals",
    key: "name",
    heads: ["", ...fields.map((field) => COLUMNS[field][0])],
    row: (row) => tableRow(row.name, ...fields.map((field) => COLUMNS[field][1](row))),
    sorts: { ...Object.fromEntries(orders), name: "By name" },
    whenEmpty,
  });
  return (span) => list.refresh({ by, span });
}

const tables = [
  totals("agent", ["cost_usd", "calls", "errors", "turns", "kills"], "No agent was active in this range."),
  totals("tool", ["cost_usd", "calls", "errors", "kills"], "No calls in this range."),
  totals("model", ["cost_usd", "tokens"], "Nothing was spent in this range."),
  totals("label", ["cost_usd", "tokens"], "No spend in this range had a label."),
];

const chosenSpan = () => SPANS.find((span) => String(span) === address().get("span")) ?? USUAL_SPAN;
let drawnAt = 0;

export async function refreshSpend({ now }, isNewAddress) {
  const span = chosenSpan();
  markCurrent($("spans").children, "span", span);
  if (isNewAddress) drawnAt = 0;
  if (span > USUAL_SPAN && now - drawnAt < LONG_RANGE_REFRESH_SECONDS) return;
  const [overview, savings] = await Promise.all([
    get("overview", { span }), get("savings", { span }), ...tables.map((refresh) => refresh(span)),
  ]);
  if (span !== chosenSpan() || address().get("view") !== "spend") return;
  drawnAt = now;
  drawRange(overview);
  drawFigures(overview);
  drawSavings(savings);
  drawBudgets(overview.budgets);
  drawRules(overview.total);
}

function drawRange({ since, kept_since }) {
  const shorter = kept_since > since && ` History begins ${dateTime(kept_since, false)}.`;
  show($("range-note"), `Since ${dateTime(since)}.`, shorter);
}

function drawRules({ decisions, patterns }) {
  const row = (rule) => tableRow(
    titled(rule.strategy, h("td", ruleName(rule.strategy))),
    ...[rule.warn, rule.stop, rule.escalate].map(count),
  );
  const rows = byRule(decisions).map(row);
  const heads = ["", "warn", "stop", "escalate"];
  show($("rules"), rows.length ? table(heads, h("tbody", rows)) : empty("No decisions in this range."));
  show($("patterns"), bars(Object.entries(patterns), "calls"));
}
