// The drawer of a stop: its evidence, a person's verdict, and what would have spared it.

import { addressWith, go } from "./address.js";
import { get, onRefusal } from "./api.js";
import { $, banner, empty, h, show, terms } from "./dom.js";
import { sessionLink, stopBadges } from "./entries.js";
import { dateTime, ruleName, stateName, usage } from "./format.js";
import { act } from "./prompts.js";
import { eventStep, mark, repeatCounter } from "./steps.js";
import { suggestion } from "./suggestion.js";

export const KILL_NOTES = {
  confirmed: "The orchestrator confirmed the kill.",
  waiting: "The orchestrator has not confirmed the kill.",
  ignored: "It has gone on calling since: nothing is enforcing the stop.",
  ended: "It has ended since, but not as a confirmed kill.",
  lifted: "The stop has been lifted.",
};

let shown = null; // a new object each time the drawer is opened

export const stopDrawer = {
  open(id) {
    shown = { id, hasEvidence: false, hasSuggestion: false };
    show($("drawer-title"), "Stop");
    show($("stop-facts"), empty("Loading…"));
    for (const part of ["suggestion", "evidence"]) $(part).replaceChildren();
    $("review-reason").value = "";
    $("right").disabled = $("wrong").disabled = true;
    $("next").hidden = !nextInQueue();
  },

  async refresh() {
    const opened = shown;
    await load(opened).catch(onRefusal((refusal) => {
      if (opened === shown) show($($("right").disabled ? "stop-facts" : "suggestion"), empty(refusal.message));
    }));
  },
};

async function load(opened) {
  const { stop, evidence, session_known } = await get("stop", { id: opened.id });
  if (opened !== shown) return;
  show($("drawer-title"), `${stop.shadow ? "Shadow stop" : "Stop"} of ${stop.session_id}`);
  show($("stop-facts"), facts(stop, session_known));
  $("right").disabled = $("wrong").disabled = false;
  $("next").hidden = !nextInQueue();
  if (!opened.hasEvidence) drawEvidence(stop, evidence);
  opened.hasEvidence = evidence !== null;

  if (stop.review?.verdict !== "wrong") {
    opened.hasSuggestion = false;
    show($("suggestion"));
  } else if (!opened.hasSuggestion) {
    const answer = await get("suggestion", { id: opened.id });
    if (opened !== shown) return;
    show($("suggestion"), suggestion(answer));
    opened.hasSuggestion = answer.state === "done";
  }
}

function facts(stop, isSessionKnown) {
  const { review, outcome, after } = stop;
  const note = stop.shadow ? "It was in shadow mode, so nothing was stopped." : KILL_NOTES[stop.kill];
  return [
    h("div.facts", stopBadges(stop), dateTime(stop.at)),
    banner(stop.shadow ? "ended" : "stop", ruleName(stop.strategy), h("div", stop.reason), h("p", note)),
    terms({
      "Session": isSessionKnown ? sessionLink(stop.session_id) : stop.session_id,
      "Agent": stop.agent,
      "Run": stop.run_id,
      "Outage": stop.outage,
      "Before the stop": usage(stop.before),
      "After it": after.calls || after.turns ? usage(after) : "nothing",
      "The run": outcome ? stateName(outcome) : "has not ended",
      "Verdict": review
        ? `${stateName(review.verdict)}, on ${dateTime(review.at)}${review.reason ? `: ${review.reason}` : ""}`
        : "None yet. A verdict lifts no stop.",
    }),
  ];
}

function drawEvidence({ session_id }, evidence) {
  const times = repeatCounter();
  const steps = (evidence ?? []).map((step) => {
    const element = eventStep(session_id, step);
    mark(element, step, times(step));
    return element;
  });
  const missing = evidence ? "The log no longer had these events." : "Reading the log…";
  $("evidence").replaceChildren(h("h3", "The last steps before it"), ...(steps.length ? steps : [empty(missing)]));
}

/** The queue keeps its order behind an open drawer, so this is the row below the one that was opened. */
function nextInQueue() {
  const own = addressWith({ stop: shown.id });
  const rows = [...document.querySelectorAll("#queue .entry")];
  return rows.find((row) => row.getAttribute("href") === own)?.nextElementSibling;
}

for (const verdict of ["right", "wrong"]) {
  $(verdict).onclick = () =>
    act("review", { id: shown.id, verdict, reason: $("review-reason").value.trim() || null }, `Marked ${verdict}`);
}
$("next").onclick = () => nextInQueue() && go(nextInQueue().hash);
