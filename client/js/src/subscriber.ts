/** Receives the decisions, for whatever runs the agents. */

import { setTimeout } from "node:timers/promises";
import { inForceAfter } from "./active.js";
import { type Decision, halts, isKill, parseDecision } from "./decisions.js";
import { backOff, Gateway, type GatewayOptions, within } from "./gateway.js";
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
  /** The session recovered, or was pardoned or resumed. */
  onContinue?: Callback;
  /** The session met its contract. That is a success, and `onStop` is not called for it. */
  onDone?: Callback;
  onFleet?: Callback;
  /** Called for every decision, as well as the callback for its kind. */
  onDecision?: Callback;
}

interface Received {
  action: Decision["action"];
  decision: Decision;
  /** When the event behind it happened, as near as is known. */
  at: number;
}

const REMEMBERED = 100_000;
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
  readonly #seen = new Set<string>();
  readonly #inForce = new Map<string, Received[]>(); // by session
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
    return this.#inForce.get(sessionId)?.find(({ at }) => at >= since)?.decision;
  }

  isStopped(sessionId: string, since = 0): boolean {
    const decision = this.standing(sessionId, since);
    return decision !== undefined && isKill(decision);
  }

  standingStops(): Decision[] {
    return [...this.#inForce.keys()].flatMap((id) => this.standing(id) ?? []).filter(isKill);
  }

  forget(sessionId: string): void {
    this.#inForce.delete(sessionId);
  }

  close(): void {
    this.#closing.abort();
  }

  async #run(): Promise<void> {
    const { signal } = this.#closing;
    const keepAlive = this.#options.keepAlive ?? true;
    const options = { headers: this.#gateway.headers, signal, keepAlive };
    for (let failures = 0; !signal.aborted; ) {
      const standing: Decision[] = [];
      try {
        for await (const message of messages(this.#gateway.endpoint("v1/decisions"), options)) {
          const decision = parseDecision(message.data);
          if (message.event === "ready") {
            this.#catchUp(standing);
            failures = 0;
          } else if (decision && message.event === "standing") standing.push(decision);
          else if (decision) this.#receive(decision, Date.now() / 1000, true);
        }
      } catch (error) {
        if (!signal.aborted) this.#gateway.reportError("cannot hear decisions for now", error);
      }
      await setTimeout(backOff(failures++), null, { ref: keepAlive, signal }).catch(() => {});
    }
  }

  /** Each connection opens with all the stops in force, so any other has been lifted. */
  #catchUp(stops: Decision[]): void {
    const ids = new Set(stops.map((stop) => stop.id));
    for (const [sessionId, inForce] of this.#inForce) {
      const lifted = inForce.every(({ decision }) => halts(decision) && !ids.has(decision.id));
      if (lifted) this.forget(sessionId);
    }
    const isFirst = this.#becomeReady !== undefined;
    for (const stop of stops) {
      if (isFirst) this.#receive(stop, 0, (stop.ts ?? 0) >= this.#since);
      else this.#receive(stop, Date.now() / 1000, true); // if unseen, it came while we were cut off
    }
    this.#becomeReady?.();
    this.#becomeReady = undefined;
    this.#gateway.recovered();
  }

  #receive(decision: Decision, at: number, isNews: boolean): void {
    if (!this.#wants(decision) || this.#seen.has(decision.id)) return;
    const before = this.#inForce.get(decision.session_id) ?? [];
    if (before.some((each) => each.decision.id === decision.id)) return;
    trim(this.#seen.add(decision.id));
    if (decision.scope === "session") {
      const received = { action: decision.action, decision, at: decision.ts ?? at };
      const after = inForceAfter(before, received);
      this.forget(decision.session_id); // so that the session becomes the map's newest entry
      if (after.length > 0) trim(this.#inForce.set(decision.session_id, after));
    }
    if (isNews) {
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

/** Drop the oldest entry of a collection that has grown too large. */
function trim(collection: Set<string> | Map<string, unknown>): void {
  if (collection.size > REMEMBERED) collection.delete(collection.keys().next().value ?? "");
}
