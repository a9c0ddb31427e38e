// Draws the drawer from one answer of /api/session.

import {
  $, banner, clock, count, duration, h, money, pill, plural, ruleName, sessionLink, show, stateName,
} from "./dom.js";

const KILLS = {
  confirmed: "The orchestrator confirmed the kill.",
  waiting: "The orchestrator has not confirmed the kill.",
  ignored: "It has gone on calling since: nothing is enforcing the stop.",
  ended: "It has ended since, but not as a confirmed kill.",
};
const EVENTS = {
  user_turn: "A person spoke", session_start: "Session started", checkpoint: "Checkpoint",
  resume: "Resumed", pardon: "Pardoned", session_end: "Session ended", stop: "Stop requested",
};

const opened = new Set(); // offsets of the steps that are shown in full

export function clearSession(id, message) {
  opened.clear();
  $("session-name").textContent = id;
  $("pardon").disabled = $("stop").disabled = true;
  show($("session-facts"));
  show($("timeline"), h("p.empty", message));
}

export function drawSession({ session, children, steps, earlier }) {
  const running = ["running", "warn"].includes(session.state);
  $("stop").disabled = session.until_pardoned || !(running || session.kill);
  $("pardon").disabled = !(running || session.kill);
  show($("session-facts"), facts(session, children), session.reason && explanation(session));

  const timeline = $("timeline");
  const following = timeline.scrollHeight - timeline.scrollTop - timeline.clientHeight < 40;
  const note = earlier ? h("p.dim", `${plural(earlier, "earlier event")} not shown`) : null;
  show(timeline, note, steps.map((step) => (step.action ? decision(step) : event(step))));
  if (following) timeline.scrollTop = timeline.scrollHeight;
}

function facts(session, children) {
  const texts = [
    session.agent,
    session.run_id && session.run_id !== "#1" && `run ${session.run_id}`,
    plural(session.calls, "call"),
    session.turns && plural(session.turns, "model turn"),
    session.errors && plural(session.errors, "error"),
    session.cost_usd && money(session.cost_usd),
    session.tokens && plural(session.tokens, "token"),
    `ran ${duration(session.last_at - session.first_at)}`,
    children && `parent of ${count(children)}`,
  ];
  return h(
    "div.facts",
    pill(session.state),
    texts.filter(Boolean).map((text) => h("span", text)),
    session.parent && h("span", "child of ", sessionLink(session.parent, h("a", session.parent))),
  );
}

function explanation({ state, strategy, reason, kill, until_pardoned }) {
  const tone = kill ? "stop" : state;
  const notes = [KILLS[kill], until_pardoned && "Its later runs are stopped too, until it is pardoned."];
  return banner(tone, ruleName(strategy), h("div", reason), notes.map((note) => note && h("p", note)));
}

function decision({ action, shadow, reason }) {
  const title = stateName(action) + (shadow ? " (shadow)" : "");
  return banner(shadow ? "ended" : action, title, reason);
}

function turn({ model, tokens, cost_usd, result, failed }) {
  const cost = cost_usd === null ? tokens > 0 && "no price" : money(cost_usd);
  const facts = [model, tokens !== null && plural(tokens, "token"), cost].filter(Boolean);
  const text = result ? `“${result}”` : result === "" && "(no text)";
  return [h("b.turn", failed ? "Model failed" : "Model"), facts.join(" · "), text];
}

function other({ tool, type, text, result }) {
  return [h("b", tool ?? EVENTS[type] ?? type), text, result !== null && `→ ${result}`];
}

function event(step) {
  const marks = [step.evidence && "evidence", step.times > 1 && "repeat", opened.has(step.offset) && "open"];
  const [title, text, result] = step.type === "model_turn" ? turn(step) : other(step);
  const repeated = `same ${step.tool ? "call" : "reply"} ×${step.times}`;
  const element = h(
    ["div.step", ...marks.filter(Boolean)].join("."),
    h("span.dim", `${step.seq}`),
    h("code", title, " ", text),
    h("span.dim", step.times > 1 && pill("warn", repeated), h("time", clock(step.at))),
    result && h(`code.result.${step.failed ? "bad" : ""}`, result),
  );
  element.addEventListener("click", () => {
    if (!getSelection().isCollapsed) return;
    if (element.classList.toggle("open")) opened.add(step.offset);
    else opened.delete(step.offset);
  });
  return element;
}
