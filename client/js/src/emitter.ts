/** Reports what an agent does. It never makes the agent wait, and never throws. */

import { randomUUID } from "node:crypto";
import {
  type Bounds,
  type Checkpoint,
  type Common,
  type Content,
  type Event,
  faultOf,
  type Labels,
  type ModelTurn,
  type Outcome,
  type Start,
  type ToolCall,
} from "./events.js";
import { Gateway, type GatewayOptions } from "./gateway.js";
import { Outbox, type Stats } from "./outbox.js";
import { beginRun, endRun } from "./own-runs.js";
import { Scrubber, type ScrubOptions } from "./scrub.js";

export interface EmitterOptions extends GatewayOptions {
  /** The agent's name, for events that have none. */
  agent?: string;
  labels?: Labels;
  scrub?: ScrubOptions;
  /** The buffer's size. While it is full, new events are dropped and counted. */
  maxEvents?: number;
  maxBytes?: number;
}

type Identity = Pick<Common, "agent" | "parent_session_id" | "labels">;

export class Emitter {
  readonly #outbox: Outbox;
  readonly #scrubber: Scrubber;
  readonly #identity: Identity;

  constructor(options: EmitterOptions = {}) {
    const { agent, labels, maxEvents = 10_000, maxBytes = 32 * 2 ** 20 } = options;
    this.#outbox = new Outbox(new Gateway(options), maxEvents, maxBytes);
    this.#scrubber = new Scrubber(options.scrub);
    this.#identity = { agent, labels };
  }

  get stats(): Stats {
    return this.#outbox.stats;
  }

  /** Queue an event, with `id` and `ts` filled in. False if it was dropped or is invalid. */
  emit(event: Event): boolean {
    try {
      const fault = faultOf(event);
      if (fault) return this.#outbox.refuse(fault);
      return this.#outbox.add(JSON.stringify(this.#prepared(event)));
    } catch (error) {
      return this.#outbox.refuse(error);
    }
  }

  session(sessionId: string = randomUUID(), identity: Identity = {}): Session {
    return new Session(this, sessionId, identity);
  }

  /** Wait until nothing is pending. False if the time ran out. */
  flush(milliseconds = 10_000): Promise<boolean> {
    return this.#outbox.flush(milliseconds);
  }

  /** Send what can be sent in time, and count the rest as dropped. */
  async close(milliseconds = 2000): Promise<void> {
    await this.flush(milliseconds);
    this.#outbox.close();
  }

  #prepared(event: Event): object {
    const labels = { ...this.#identity.labels, ...event.labels };
    return this.#scrubber.event({
      ...event,
      id: event.id ?? randomUUID(),
      ts: event.ts ?? Date.now() / 1000,
      agent: event.agent ?? this.#identity.agent,
      labels: Object.keys(labels).length > 0 ? labels : undefined,
    });
  }
}

/** One run. It numbers its events, and each method returns what `Emitter.emit` does. */
export class Session {
  /** Epoch seconds. Pass it to a subscriber, to rule out earlier runs with the same id. */
  readonly startedAt = Date.now() / 1000;
  readonly #emitter: Emitter;
  readonly #identity: Identity;
  #seq = 0;
  #runId = beginRun(this.startedAt);

  constructor(
    emitter: Emitter,
    readonly id: string,
    identity: Identity,
  ) {
    this.#emitter = emitter;
    this.#identity = identity;
  }

  start(start: Start = {}): boolean {
    return this.#emit({ type: "session_start", ...start });
  }

  toolCall(call: ToolCall): boolean {
    return this.#emit(call);
  }

  /** Send it before the calls that it asks for. An `Error` as `text` is a failure. */
  modelTurn(turn: ModelTurn = {}): boolean {
    const status = turn.status ?? (turn.text instanceof Error ? "error" : undefined);
    return this.#emit({ type: "model_turn", ...turn, status });
  }

  userTurn(): boolean {
    return this.#emit({ type: "user_turn" });
  }

  checkpoint(checkpoint: Checkpoint = {}): boolean {
    return this.#emit({ type: "checkpoint", ...checkpoint });
  }

  resume(bounds?: Bounds): boolean {
    return this.#emit({ type: "resume", bounds });
  }

  /** `stopped` confirms a kill. Any further event begins another run. */
  end(outcome?: Outcome): boolean {
    const taken = this.#emit({ type: "session_end", outcome });
    endRun(this.#runId);
    this.#runId = beginRun(Date.now() / 1000);
    return taken;
  }

  #emit(content: Content): boolean {
    const place = { session_id: this.id, run_id: this.#runId, seq: this.#seq++ };
    return this.#emitter.emit({ ...this.#identity, ...content, ...place });
  }
}
