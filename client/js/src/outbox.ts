/** A bounded queue of events, sent in order and in batches until the gateway has them. */

import { setImmediate, setTimeout } from "node:timers/promises";
import { backOff, type Gateway, within } from "./gateway.js";

export interface Stats {
  /** Kafka has them. */
  sent: number;
  /** The buffer was full, or the emitter closed. */
  dropped: number;
  invalid: number;
  pending: number;
}

const BATCH_EVENTS = 500;
const BATCH_BYTES = 2 ** 20;
const REQUEST_MS = 10_000;

export class Outbox {
  readonly #gateway: Gateway;
  readonly #maxEvents: number;
  readonly #maxBytes: number;
  readonly #closing = new AbortController();
  readonly #counts = { sent: 0, dropped: 0, invalid: 0 };
  #lines: Buffer[] = [];
  #bytes = 0;
  #batchEvents = BATCH_EVENTS;
  #sending: Promise<void> | undefined;

  constructor(gateway: Gateway, maxEvents: number, maxBytes: number) {
    this.#gateway = gateway;
    this.#maxEvents = maxEvents;
    this.#maxBytes = maxBytes;
  }

  get stats(): Stats {
    return { ...this.#counts, pending: this.#lines.length };
  }

  add(json: string): boolean {
    const line = Buffer.from(`${json}\n`);
    const full =
      this.#lines.length >= this.#maxEvents || this.#bytes + line.length > this.#maxBytes;
    if (full || this.#closing.signal.aborted) {
      this.#counts.dropped += 1;
      return false;
    }
    this.#lines.push(line);
    this.#bytes += line.length;
    this.#sending ??= this.#drain();
    return true;
  }

  refuse(why: unknown): false {
    this.#counts.invalid += 1;
    this.#gateway.reportError("an event was not sent", why);
    return false;
  }

  async flush(milliseconds: number): Promise<boolean> {
    return this.#sending === undefined || within(milliseconds, this.#sending);
  }

  close(): void {
    this.#closing.abort();
    this.#counts.dropped += this.#lines.length;
    this.#lines = [];
  }

  async #drain(): Promise<void> {
    await setImmediate(); // lets the events of one step gather
    for (let failures = 0; this.#lines.length > 0; ) {
      try {
        await this.#send(this.#batch());
        failures = 0;
      } catch (error) {
        if (this.#closing.signal.aborted) break;
        this.#gateway.reportError("cannot send events yet", error);
        await setTimeout(backOff(failures++), null, { ref: false }); // does not hold up exit
      }
    }
    this.#sending = undefined;
  }

  #batch(): Buffer[] {
    let bytes = 0;
    return this.#lines.slice(0, this.#batchEvents).filter((line, index) => {
      bytes += line.length;
      return index === 0 || bytes <= BATCH_BYTES;
    });
  }

  async #send(batch: Buffer[]): Promise<void> {
    const { status, text } = await this.#post(Buffer.concat(batch));
    if (status === 200) {
      this.#counts.sent += this.#remove((index) => index < batch.length);
      this.#gateway.recovered();
    } else if (status === 413 && batch.length > 1) {
      this.#batchEvents = Math.ceil(batch.length / 2);
    } else if (status === 400 || status === 413) {
      // The gateway took none of the batch. Only those that it names are at fault.
      const named = indexesIn(text);
      this.#counts.invalid += this.#remove((i) => i < batch.length && (named?.has(i) ?? true));
      this.#gateway.reportError("the gateway refused an event", text.slice(0, 300));
    } else {
      throw new Error(`the gateway answered ${status}: ${text.trim().slice(0, 300)}`);
    }
  }

  async #post(body: Buffer): Promise<{ status: number; text: string }> {
    const request = new AbortController();
    const abort = () => request.abort(new Error("the gateway did not answer"));
    const timer = globalThis.setTimeout(abort, REQUEST_MS);
    this.#closing.signal.addEventListener("abort", abort);
    try {
      const response = await fetch(this.#gateway.endpoint("v1/events"), {
        method: "POST",
        headers: { ...this.#gateway.headers, "content-type": "application/x-ndjson" },
        body,
        signal: request.signal,
      });
      return { status: response.status, text: await response.text() };
    } finally {
      clearTimeout(timer);
      this.#closing.signal.removeEventListener("abort", abort);
    }
  }

  #remove(chosen: (index: number) => boolean): number {
    const before = this.#lines.length;
    this.#lines = this.#lines.filter((_, index) => !chosen(index));
    this.#bytes = this.#lines.reduce((sum, line) => sum + line.length, 0);
    return before - this.#lines.length;
  }
}

function indexesIn(refusal: string): Set<number> | undefined {
  try {
    const invalid: { index: number }[] = JSON.parse(refusal).invalid;
    return invalid.length > 0 ? new Set(invalid.map((each) => each.index)) : undefined;
  } catch {
    return undefined;
  }
}
