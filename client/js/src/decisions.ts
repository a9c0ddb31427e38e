/** What Loopwarden tells an orchestrator. Field names are those on the wire. */

import type { Labels } from "./events.js";

const ACTIONS = ["continue", "warn", "stop", "escalate"] as const;
const TEXTS = ["id", "session_id", "strategy", "reason", "advice"];

export interface Decision {
  v: 1;
  id: string;
  scope: "session" | "fleet";
  session_id: string;
  agent: string | null;
  seq: number;
  action: (typeof ACTIONS)[number];
  strategy: string;
  confidence: number;
  reason: string;
  /** Text fit to show the model. */
  advice: string;
  evidence: { seqs: number[]; tool?: string; cycle_length?: number };
  policy: string;
  /** The time of the event that caused it, in epoch seconds. */
  ts?: number;
  parent_session_id?: string;
  labels?: Labels;
  /** Which run of the session. */
  run_id?: string;
}

/** Whether the session should not go on. */
export function halts(decision: Decision): boolean {
  return decision.scope === "session" && ["stop", "escalate"].includes(decision.action);
}

/** Whether it halts the session for a reason other than success. */
export function isKill(decision: Decision): boolean {
  return halts(decision) && decision.strategy !== "contract_met";
}

/** Whether it halts the session's later runs too, as an operator's stop does. */
export function untilPardoned(decision: Decision): boolean {
  return halts(decision) && decision.strategy === "operator" && decision.run_id != null;
}

/** The decision in a JSON text, or undefined if there is none that this version can act on. */
export function parseDecision(text: string): Decision | undefined {
  try {
    const value = JSON.parse(text);
    const valid =
      value.v === 1 &&
      ["session", "fleet"].includes(value.scope) &&
      ACTIONS.includes(value.action) &&
      TEXTS.every((field) => typeof value[field] === "string");
    return valid ? value : undefined;
  } catch {
    return undefined;
  }
}
