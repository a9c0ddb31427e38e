// The switch for enforcement, and the bar that stays in view during a pause.

import { $, h, show } from "./dom.js";
import { dateTime, duration } from "./format.js";
import { act, ask } from "./prompts.js";

const LENGTHS = [
  [1800, "For 30 minutes"], [3600, "For 1 hour"], [14400, "For 4 hours"], [86400, "For 1 day"],
  ["", "Until someone resumes it"],
];

export function drawPause({ holds: { paused, paused_until }, now }) {
  $("enforcement").textContent = paused ? "Resume enforcement" : "Pause enforcement";
  $("enforcement").onclick = paused ? resume : pause;
  $("pause").hidden = !paused;
  const end = paused_until
    ? `until ${dateTime(paused_until, false)}, for another ${duration(paused_until - now)}.`
    : "until someone resumes it.";
  const effect = h("span.wide-only", " Sessions are warned, but none is stopped unless a person asks.");
  show($("pause-text"), h("b", "Enforcement is paused"), " ", end, effect);
}

async function pause() {
  const text = "No session will be stopped, not even by a budget. Warnings go on.";
  const seconds = await ask("Pause enforcement everywhere?", text, "Pause", { choices: LENGTHS });
  if (seconds === null) return;
  await act("enforcement", { paused: true, ...(seconds && { seconds: Number(seconds) }) }, "Pause sent");
}

async function resume() {
  const text = "Sessions that are still stuck or over budget will be stopped at their next call.";
  if ((await ask("Resume enforcement everywhere?", text, "Resume")) === null) return;
  await act("enforcement", { paused: false }, "Resume sent");
}

$("resume").onclick = resume;
