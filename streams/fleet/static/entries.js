// The rows that stand for a session or a stop. Each is a link that opens a drawer.

import { opening } from "./address.js";
import { h, pill, titled } from "./dom.js";
import { dateTime, joined, usage } from "./format.js";

export const sessionLink = (id) => opening("session", id, h("a", id));

export const entry = ({ session_id, agent, reason }, badges, aside) => h(
  "a.entry",
  h("span.who", badges, h("span.name", session_id), agent && h("span.agent.dim", agent)),
  h("span.aside.dim", aside),
  reason && titled(reason, h("span.why", reason)),
);

export function sessionEntry(session) {
  const aside = joined(usage(session), dateTime(session.since ?? session.last_at));
  return opening("session", session.session_id, entry(session, pill(session.state), aside));
}

export const stopBadges = ({ kill, review }) =>
  [pill(kill ?? "shadow"), review && pill(review.verdict, `Marked ${review.verdict}`)];

export function stopEntry(stop) {
  const aside = joined(stop.outage && `outage of ${stop.outage}`, usage(stop.before), dateTime(stop.at));
  return entry(stop, stopBadges(stop), aside);
}
