// One step of a session: a decision, or an event that opens to show its whole texts.

import { get, onRefusal } from "./api.js";
import { banner, h, pill, show } from "./dom.js";
import { dateTime, joined, money, plural, stateName } from "./format.js";

const EVENTS = {
  user_turn: "A person spoke", session_start: "Session started", checkpoint: "Checkpoint",
  resume: "Resumed", pardon: "Pardoned", session_end: "Session ended", stop: "Stop requested",
};

/** Gives a function that says, step by step, how often each call or reply has come so far. */
export function repeatCounter() {
  const seen = new Map();
  return ({ same }) => (same ? seen.set(same, (seen.get(same) ?? 0) + 1).get(same) : 0);
}

export function decisionStep({ action, shadow, reason, at }) {
  const title = stateName(action) + (shadow ? " (shadow)" : "");
  return banner(shadow ? "ended" : action, title, reason, " ", h("time.dim", dateTime(at)));
}

export function eventStep(sessionId, step) {
  const [title, text, result] = step.type === "model_turn" ? turn(step) : other(step);
  const whole = h("div.whole");
  const summary = h(
    "summary",
    h("span.dim", `${step.seq ?? ""}`),
    h("code", title, " ", text),
    h("span.dim", h("span.times"), h("time", dateTime(step.at))),
    result && h(`code.result.${step.failed ? "bad" : ""}`, result),
  );
  const element = h("details.step", summary, whole);
  element.ontoggle = () => element.open && drawWhole(whole, sessionId, step);
  return element;
}

/** The marks of an event's element, which later steps can change. */
export function mark(element, step, times) {
  element.classList.toggle("evidence", Boolean(step.evidence));
  element.classList.toggle("repeat", times > 1);
  const label = times > 1 ? `same ${step.tool ? "call" : "reply"} ×${times}` : "";
  const slot = element.querySelector(".times");
  if (slot.textContent !== label) show(slot, label && pill("warn", label));
}

async function drawWhole(parent, sessionId, step) {
  const draw = ({ text, result }, note) =>
    show(parent, h("time.dim", dateTime(step.at)), text && h("pre", text), result && h("pre", result), note && h("p.dim", note));
  draw(step, step.cut && "Reading the rest…");
  if (!step.cut) return;
  const failed = onRefusal((refusal) => draw(step, `The rest cannot be shown. ${refusal.message}`));
  await get("event", { id: sessionId, offset: step.offset }).then(draw, failed);
}

function turn({ model, tokens, cost_usd, result, failed }) {
  const cost = cost_usd === null ? tokens > 0 && "no price" : money(cost_usd);
  const facts = joined(model, tokens !== null && plural(tokens, "token"), cost);
  const text = result ? `“${result}”` : result === "" && "(no text)";
  return [h("b.turn", failed ? "Model failed" : "Model"), facts, text];
}

function other({ tool, type, text, result }) {
  return [h("b", tool ?? EVENTS[type] ?? type), text, result != null && `→ ${result}`];
}
