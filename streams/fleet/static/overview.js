// Draws the page from one answer of /api/overview.

import { budgetBanners, drawBudgets } from "./budgets.js";
import { bars, columns } from "./charts.js";
import {
  $, banner, clock, count, duration, h, list, money, percent, pill, plural, ruleName, sessionLink,
  show, titled,
} from "./dom.js";

const RECENT_SECONDS = 900; // for which unseen spend has a banner as well as its card

export function drawOverview(view) {
  drawBanners(view);
  drawFigures(view);
  drawCharts(view.series);
  drawSessions(view);
  drawBudgets(view.budgets);
  drawTotals(view);
  drawHealth(view);
}

export function drawResults({ count: matches, sessions }, now) {
  const cut = matches > sessions.length ? `, the latest ${sessions.length} shown` : "";
  $("results-note").textContent = plural(matches, "session") + cut;
  list($("found"), sessions.map((s) => sessionEntry(s, now)), "No session or agent matches.");
}

function drawBanners({ holds, health, now, sessions, prefix, budgets, gaps }) {
  const { cap } = holds;
  const outage = ({ tool, sessions, error, since, stopped }) => banner(
    "escalate", `Shared outage: ${tool}`,
    `${plural(sessions, "session")} failing for ${duration(now - since)}`,
    error && ` with “${error}”`,
    ". Loop stops caused by this tool are held back; budgets still apply.",
    stopped.length > 0 && h("p", `${plural(stopped.length, "session")} stopped before it was recognised: `, sessionLinks(stopped)),
  );
  show(
    $("banners"),
    holds.paused && banner("warn", "Enforcement is paused", "Sessions are warned, but none is stopped unless a person asks."),
    holds.outages.map(outage),
    budgetBanners(budgets, holds.paused),
    cap.reached && banner("warn", "Stop cap reached", `${cap.stops} of ${cap.per_minute} stops used in the last minute; ${plural(cap.waiting, "session")} waiting.`),
    gapsBanner(gaps.filter((gap) => now - gap.last_at < RECENT_SECONDS)),
    health?.stalled && banner("bad", "No worker is making progress", `${plural(health.lag, "event")} not yet judged.`),
  );
  $("welcome").hidden = sessions.known > 0;
  document.body.classList.toggle("vacant", !sessions.known);
  const flag = prefix === "loopwarden" ? "" : ` --prefix ${prefix}`;
  $("welcome-command").textContent = `loopwarden send${flag} FILE`;
}

function gapsBanner([first, ...rest]) {
  const more = rest.length > 0 && `, and ${count(rest.length)} more`;
  return first && banner("warn", "Some spend goes unseen", first.problem, more, ". The foot of this page says what to do.");
}

function sessionLinks(ids, most = 10) {
  const links = ids.slice(0, most).flatMap((id, index) => [index > 0 && ", ", sessionLink(id, h("a", id))]);
  return [...links, ids.length > most && ", …"];
}

function drawFigures({ sessions, total }) {
  const warnings = byRule(total.decisions).reduce((sum, rule) => sum + rule.warn, 0);
  const texts = {
    "live": count(sessions.live),
    "stuck-count": count(sessions.stuck),
    "calls": count(total.calls),
    "calls-note": `calls, ${percent(total.errors, total.calls)} failed${total.turns ? `; ${plural(total.turns, "turn")}` : ""}`,
    "kill-count": count(total.kills),
    "kills-note": `stopped, ${plural(warnings, "warning")}`,
    "cost": money(total.cost_usd),
    "cost-note": plural(total.tokens, "token"),
  };
  for (const [id, text] of Object.entries(texts)) $(id).textContent = text;
  $("stuck-count").className = sessions.stuck ? "warn" : "";
  document.title = sessions.stuck ? `(${count(sessions.stuck)}) Loopwarden` : "Loopwarden";
}

function drawCharts(series) {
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

function drawSessions({ stuck, kills, shadow, sessions, now }) {
  const cut = sessions.stuck > stuck.length;
  $("stuck-note").textContent = cut ? `the worst ${stuck.length} of ${count(sessions.stuck)}` : "worst first";
  list($("stuck"), stuck.map((s) => sessionEntry(s, now)), "Nobody is stuck.");
  const kill = (k) => entry(k, pill(k.kill), [k.outage && `outage of ${k.outage}`, clock(k.at)].filter(Boolean).join(" · "));
  list($("kills"), kills.map(kill), "No session has been stopped.");
  const would = { warn: "Would warn", stop: "Would stop", escalate: "Would escalate" };
  const dry = (d) => entry({ ...d, agent: null }, pill(d.action, would[d.action]), clock(d.at, false));
  list($("shadow"), shadow.map(dry), "No agent or rule in shadow mode has had a decision.");
}

function sessionEntry(session, now) {
  const when = session.since ? `for ${duration(now - session.since)}` : `${duration(now - session.last_at)} ago`;
  const turns = session.turns && plural(session.turns, "turn");
  const figures = [plural(session.calls, "call"), turns, session.cost_usd && money(session.cost_usd), when];
  return entry(session, pill(session.state), figures.filter(Boolean).join(" · "));
}

function entry({ session_id, agent, reason }, badge, aside) {
  return sessionLink(session_id, h(
    "a.entry",
    h("span.who", badge, h("span.name", session_id), agent && h("span.dim", agent)),
    h("span.dim", aside),
    reason && titled(reason, h("span.why", reason)),
  ));
}

function drawTotals({ agents, tools, total }) {
  const row = (withTurns) => (group) => [
    group.name,
    count(group.calls),
    h(group.errors > group.calls / 4 ? "td.bad" : "td", percent(group.errors, group.calls)),
    ...(withTurns ? [count(group.turns)] : []),
    money(group.cost_usd),
    count(group.kills),
  ];
  for (const [id, groups, withTurns] of [["agents", agents, total.turns > 0], ["tools", tools, false]]) {
    const heads = ["", "calls", "failed", ...(withTurns ? ["turns"] : []), "spend", "stops"];
    list($(id), table(heads, groups.map(row(withTurns))), "No calls in this span.");
  }
  const rule = (r) => [titled(r.strategy, h("td", ruleName(r.strategy))), ...[r.warn, r.stop, r.escalate].map(count)];
  const rules = byRule(total.decisions).map(rule);
  list($("rules"), table(["", "warn", "stop", "escalate"], rules), "No decisions in this span.");
  show($("patterns"), bars(Object.entries(total.patterns), "calls"));
}

/** Enforced warnings, stops and escalations for each strategy. Success is none of those. */
function byRule(decisions) {
  const rules = new Map();
  for (const [name, number] of Object.entries(decisions)) {
    const [action, strategy] = name.split(" ");
    if (action === "shadow" || action === "continue" || strategy === "contract_met") continue;
    if (!rules.has(strategy)) rules.set(strategy, { strategy, warn: 0, stop: 0, escalate: 0 });
    rules.get(strategy)[action] = number;
  }
  return [...rules.values()].sort((a, b) => b.stop - a.stop || b.warn - a.warn);
}

function drawHealth({ health, no_args, gaps, now }) {
  const gap = ({ problem, advice, last_at }) => h(
    "div.entry",
    h("span.reason", problem),
    h("span.dim", `${duration(now - last_at)} ago`),
    h("span.advice", advice.split("`").map((part, index) => (index % 2 ? h("code", part) : part))),
  );
  $("gaps-card").hidden = !gaps.length;
  show($("gaps"), gaps.map(gap));
  const source = (s) => [s.name, count(s.no_args), percent(s.no_args, s.calls)];
  list($("blind"), table(["", "calls", "share"], no_args.map(source)), "Every call came with its arguments.");
  if (!health) return;
  const letter = (d) => h(
    "div.entry",
    h("span.reason", d.reason),
    h("span.dim", clock(d.at)),
    titled(d.text, h("code.why", d.text)),
  );
  $("dead-note").textContent = health.dead_letters ? `${count(health.dead_letters)} kept` : "";
  list($("dead"), health.latest_dead_letters.map(letter), "No event has been rejected.");
  $("lag-note").textContent = `${plural(health.lag, "event")} behind`;
  const lags = health.partitions.map((lag, index) => [`partition ${index}`, lag]);
  show($("lag"), bars(lags, health.stalled ? "bad" : "calls", Math.max(...health.partitions, 1000)));
}

function table(heads, rows) {
  const cell = (value) => (value instanceof Node ? value : titled(value, h("td", value)));
  const body = rows.map((row) => h("tr", row.map(cell)));
  return rows.length ? [h("table", h("tr", heads.map((head) => h("th", head))), body)] : [];
}
