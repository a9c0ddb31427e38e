// Draws an answer of /api/suggestion: the policy changes that would have spared a wrong stop.

import { banner, copyable, h, pill } from "./dom.js";
import { sessionLink } from "./entries.js";
import { count, dateTime, joined, money, plural, stateName } from "./format.js";

export const suggestion = (answer) => [h("h3", "What would have spared it"), content(answer)];

function content({ state, error, note, replayed, changes }) {
  if (state === "working") return h("p.dim", "Replaying the log to find out…");
  if (state === "failed") return banner("bad", "The replay failed", error);
  return [
    (note || !changes.length) && h("p", note ?? "No change to the policy was found that spares it."),
    changes.map(change),
    replayed && h("p.dim", extent(replayed), changes.length > 0 && " Nothing is applied: copy a change into your policy."),
  ];
}

function extent({ since, until, runs, complete }) {
  const range = `from ${dateTime(since, false)} to ${dateTime(until, false)}`;
  return `Replayed ${plural(runs, "run")} ${range}${complete ? "" : ", which is only part of the log"}.`;
}

const change = ({ summary, toml, others }, index) => h(
  "div.change",
  h("p", index === 0 && [pill("info", "Narrowest"), " "], h("b", summary)),
  copyable(toml),
  sideEffects(others),
);

function sideEffects({ count: altered, marked_right, calls, cost_usd, runs }) {
  if (!altered) return h("p.dim", "It would have altered no other run.");
  const extra = letThrough(calls, cost_usd);
  const right = marked_right > 0 && [" ", pill("bad", `${count(marked_right)} marked right`)];
  return [
    h("p", `It would also have altered ${plural(altered, "other run")}`, extra && `, letting through ${extra}`, ".", right),
    h("ul", runs.map(otherRun), altered > runs.length && h("li", `and ${count(altered - runs.length)} more`)),
  ];
}

const letThrough = (calls, cost_usd) =>
  [calls > 0 && plural(calls, "more call"), cost_usd > 0 && `${money(cost_usd)} more`].filter(Boolean).join(" and ");

function otherRun({ session_id, agent, kind, calls, cost_usd, outcome, verdict }) {
  const end = outcome && `really ${stateName(outcome).toLowerCase()}`;
  const facts = joined(agent, kind, letThrough(calls, cost_usd), end, verdict && `marked ${verdict}`);
  return h("li", sessionLink(session_id), " ", h("span.dim", facts));
}
