/** Receives the decisions, for whatever runs the agents. */

import { setTimeout } from "node:timers/promises";
import { ActiveDecisions, type Received, trim } from "./active.js";
import { type Decision, halts, isKill, parseDecision } from "./decisions.js";
import { backOff, Gateway, type GatewayOptions, within } from "./gateway.js";
import { withinItsRun } from "./own-runs.js";
import { messages } from "./sse.js";

type Callback = (decision: Decision) => unknown;

export interface SubscriberOptions extends GatewayOptions {
  /** Exact names. Decisions about the whole fleet always pass. */
  agents?: string[];
  sessions?: string[];
  /** Epoch seconds, by default now. An older stop is tracked, but fires no callback. */
  since?: number;
  /** Whether it keeps the process running until `close`. True by default. */
  keepAlive?: boolean;
  onWarn?: Callback;
  onStop?: Callback;
  onEscalate?: Callback;
  /** The session recovered, was pardoned or resumed, or began a new run. */
  onContinue?: Callback;
  /** The session met its contract. That is a success, and `onStop` is not called for it. */
  onDone?: Callback;
  onFleet?: Callback;
  /** Called for every decision, as well as the callback for its kind. */
  onDecision?: Callback;
}

const REMEMBERED_SECONDS = 30 * 24 * 3600; // workers use an id again only after longer than this
const BACKLOG_SECONDS = 30;
const CALLBACKS = {
  warn: "onWarn",
  stop: "onStop",
  escalate: "onEscalate",
  continue: "onContinue",
} as const;

/** Connects at once and again after any outage, and passes each decision on once. */
export class Subscriber {
  readonly #options: SubscriberOptions;
  readonly #gateway: Gateway;
  readonly #since: number;
  readonly #closing = new AbortController();
  readonly #seen = new Map<string, number>(); // when each decision came, by its id
  readonly #active = new ActiveDecisions();
  readonly #ready: Promise<void>;
  #becomeReady: (() => void) | undefined;

  constructor(options: SubscriberOptions = {}) {
    this.#options = options;
    this.#gateway = new Gateway(options);
    this.#since = options.since ?? Date.now() / 1000;
    this.#ready = new Promise((resolve) => {
      this.#becomeReady = resolve;
    });
    void this.#run();
  }

  /** Wait until the standing stops are known. False if the time ran out. */
  ready(milliseconds = 10_000): Promise<boolean> {
    return within(milliseconds, this.#ready);
  }

  /** The warning or stop in force. `since`, when this run began, rules out earlier runs. */
  standing(sessionId: string, since = 0): Decision | undefined {
    return this.#active.cause(sessionId, since);
  }

  isStopped(sessionId: string, since = 0): boolean {
    const decision = this.standing(sessionId, since);
    return decision !== undefined && isKill(decision);
  }

  standingStops(): Decision[] {
    return this.#active
      .sessionIds()
      .flatMap((id) => this.standing(id) ?? [])
      .filter(isKill);
  }

  /** Say that the session's run is over. Only an operator's stop outlasts that. */
  forget(sessionId: string): void {
    this.#active.endRun(sessionId);
  }

  close(): void {
    this.#closing.abort();
  }

  async #run(): Promise<void> {
    const { signal } = this.#closing;
    const keepAlive = this.#options.keepAlive ?? true;
    const headers = { ...this.#gateway.headers, "X-Loopwarden-Age": "yes" };
    const options = { headers, signal, keepAlive };
    for (let failures = 0; !signal.aborted; ) {
      const standing: Received[] = [];
      try {
        for await (const message of messages(this.#gateway.endpoint("v1/decisions"), options)) {
          const decision = parseDecision(message.data);
          if (message.event === "ready") {
            this.#catchUp(standing);
            failures = 0;
          } else if (decision) {
            const isOld = message.event === "standing" && this.#becomeReady !== undefined;
            const causedAt = withinItsRun(decision, causeTime(decision, message.age, isOld));
            const received = { action: decision.action, decision, causedAt };
            if (message.event === "standing") standing.push(received);
            else this.#receive(received, true);
          }
        }
      } catch (error) {
        if (!signal.aborted) this.#gateway.reportError("cannot hear decisions for now", error);
      }
      await setTimeout(backOff(failures++), null, { ref: keepAlive, signal }).catch(() => {});
    }
  }

  /** Each connection opens with all the stops in force, so any other has been lifted. */
  #catchUp(stops: Received[]): void {
    const ids = new Set(stops.map((stop) => stop.decision.id));
    for (const sessionId of this.#active.sessionIds()) {
      const isLifted = ({ decision }: Received) => halts(decision) && !ids.has(decision.id);
      if (this.#active.inForce(sessionId).every(isLifted)) this.#active.clear(sessionId);
    }
    const isFirst = this.#becomeReady !== undefined;
    // Later on, a stop that we have not seen came while we were cut off.
    for (const stop of stops) this.#receive(stop, !isFirst || stop.causedAt >= this.#since);
    this.#becomeReady?.();
    this.#becomeReady = undefined;
    this.#gateway.recovered();
  }

  #receive(received: Received, isNews: boolean): void {
    const { decision } = received;
    const now = Date.now() / 1000;
    if (now - (this.#seen.get(decision.id) ?? 0) < REMEMBERED_SECONDS) return;
    const before = this.#active.inForce(decision.session_id);
    if (before.some((each) => each.decision.id === decision.id)) return;
    const wanted = this.#wants(decision);
    if (!wanted && decision.action !== "continue") return; // the next run may be another agent's
    trim(this.#seen.set(decision.id, now));
    this.#active.add(received);
    if (wanted && isNews) {
      void this.#call(this.#options.onDecision, decision);
      void this.#call(this.#options[callbackFor(decision)], decision);
    }
  }

  #wants({ scope, agent, session_id }: Decision): boolean {
    const { agents, sessions } = this.#options;
    if (scope === "fleet") return true;
    return (agents?.includes(agent ?? "") ?? true) && (sessions?.includes(session_id) ?? true);
  }

  async #call(callback: Callback | undefined, decision: Decision): Promise<void> {
    try {
      await callback?.(decision);
    } catch (error) {
      this.#gateway.reportError(`a callback failed on decision ${decision.id}`, error);
    }
  }
}

function callbackFor(decision: Decision) {
  if (decision.scope === "fleet") return "onFleet";
  return halts(decision) && !isKill(decision) ? "onDone" : CALLBACKS[decision.action];
}

/** When the event behind a decision happened. A gateway of release 0.1.0 sends no `age`. */
function causeTime({ ts }: Decision, age: number | undefined, isOld: boolean): number {
  const now = Date.now() / 1000;
  if (age !== undefined) return now - age;
  if (isOld) return Math.min(ts ?? 0, now);
  return ts !== undefined && ts < now - BACKLOG_SECONDS ? ts : now;
}
