/** Which decisions are in force for a session. The Python client has the same rule. */

/**
 * What is in force after `decision`: its cause first, the latest last.
 *
 * `continue` clears what was in force. An escalation joins the stop before it, because only the
 * stop says why the session was stopped. Any other decision replaces what was in force.
 */
export function inForceAfter<D extends { action: string }>(before: readonly D[], decision: D): D[] {
  const [cause] = before;
  if (decision.action === "continue") return [];
  if (decision.action === "escalate" && cause?.action === "stop") return [cause, decision];
  return [decision];
}
