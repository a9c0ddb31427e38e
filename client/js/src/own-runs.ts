/** The runs that this process has named, and when each began and ended by its own clock. */

import { randomBytes } from "node:crypto";
import type { Decision } from "./decisions.js";

const REMEMBERED = 20_000;

const spans = new Map<string, { began: number; ended?: number }>();

/** The id of a new run. */
export function beginRun(at: number): string {
  const runId = randomBytes(8).toString("hex");
  spans.set(runId, { began: at });
  if (spans.size > REMEMBERED) spans.delete(spans.keys().next().value ?? "");
  return runId;
}

export function endRun(runId: string): void {
  const span = spans.get(runId);
  if (span) span.ended = Date.now() / 1000;
}

/**
 * Correct the estimated time of a decision's cause, if it is about one of these runs.
 *
 * The log's time for an event is too late by as long as the event waited in a buffer.
 */
export function withinItsRun(decision: Decision, estimate: number): number {
  const span = spans.get(decision.run_id ?? "");
  if (!span) return estimate;
  const { began, ended = Number.POSITIVE_INFINITY } = span;
  // If the `session_end` was lost, the workers know the next run by this id too.
  if ((decision.ts ?? 0) > ended) return Math.max(estimate, began);
  // The clock counts whole milliseconds, and the next run may begin within the same one.
  return Math.min(Math.max(estimate, began), ended - 0.0005);
}
