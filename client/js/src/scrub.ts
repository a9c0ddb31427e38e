/**
 * Makes a value fit to leave the agent: no secrets, and a bounded size.
 *
 * Clipped text is replaced by two digests. `sha256:…` is of the content without its noise, and
 * the detectors compare it. `id_f…` is of the exact content, and they ignore it.
 */

import { createHmac, randomBytes } from "node:crypto";
import { type Json, sha256, snapshot } from "./json.js";
import { Redactor } from "./redaction.js";

export interface ScrubOptions {
  /** Put digests in the place of secrets. On by default. */
  redact?: boolean;
  /** Further patterns for secrets. */
  patterns?: RegExp[];
  /** The most that one argument list, output, text or state may take. 32,768 by default. */
  maxBytes?: number;
  /** Processes that share a session need to share it. By default `LOOPWARDEN_SCRUB_KEY`. */
  key?: string;
}

/** The fields that hold text and are sent as they are: `schemas/vectors/metadata.json`. */
export const METADATA: ReadonlySet<string> = new Set(
  [
    "session_id parent_session_id id run_id decision_id agent tool model provider",
    "contract metrics permits scope",
  ].flatMap((names) => names.split(" ")),
);

// These are checked against fixed forms, which a pattern for secrets must not spoil.
const CHOICES = new Set(["type", "status", "outcome", "verdict", "ts"]);
const CHECKPOINT_BYTES = 2 ** 19; // a contract has to see the whole of a checkpoint's output
const PROCESS_KEY = randomBytes(32);
const LEAST_BYTES = 1024;
const MOST_PIECES = 200;
const BREAKS = [...Buffer.from("\n,")];
const NOISE = new RegExp(
  [
    /\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:z|[+-]\d\d:?\d\d)?/,
    /\d\d?:\d\d:\d\d(?:[.,]\d+)?/,
    /1[5-9]\d{8}(?:\d{3})?(?:\.\d+)?\b/,
    /\d{1,9}(?:\.\d{1,20})? ?(?:[mnuµ]s|s|secs?|seconds?|mins?|minutes?)\b(?! (?:remaining|left))/,
    /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/,
  ]
    .map((pattern) => `\\b${pattern.source}`)
    .join("|"),
  "gi",
);

export class Scrubber {
  readonly maxBytes: number;
  readonly #redactor: Redactor | undefined;

  constructor({ redact = true, patterns = [], maxBytes = 32_768, key }: ScrubOptions = {}) {
    if (!(maxBytes >= LEAST_BYTES)) {
      throw new RangeError(`\`maxBytes\` is ${maxBytes}; expected at least ${LEAST_BYTES}`);
    }
    const secret = key || process.env.LOOPWARDEN_SCRUB_KEY || PROCESS_KEY;
    const digest = (text: string) => createHmac("sha256", secret).update(text).digest("hex");
    this.maxBytes = maxBytes;
    this.#redactor = redact ? new Redactor(digest, patterns) : undefined;
  }

  /** Every field is content unless it is known not to be, so a new one is scrubbed too. */
  event(event: Record<string, unknown>): Record<string, unknown> {
    const scrubbed = (name: string, value: unknown) => {
      if (value === undefined || METADATA.has(name) || CHOICES.has(name)) return value;
      if (name === "args") return this.args(value);
      if (name === "text") return this.text(value);
      const least = event.type === "checkpoint" && name === "output" ? CHECKPOINT_BYTES : 0;
      return this.value(value, Math.max(this.maxBytes, least));
    };
    return Object.fromEntries(Object.entries(event).map(([k, v]) => [k, scrubbed(k, v)]));
  }

  value(value: unknown, maxBytes = this.maxBytes): Json {
    const plain = snapshot(value);
    return fitted(this.#redactor ? this.#redactor.redacted(plain) : plain, maxBytes);
  }

  /** Keeps both ends even with no line break to cut at, as in a reply of one word. */
  text(text: unknown): Json {
    return fitted(this.value(text, Number.POSITIVE_INFINITY), this.maxBytes, (end) => end.length);
  }

  /** Keeps the names if clipping each value is enough, since a policy may ignore some. */
  args(args: unknown): Json {
    const whole = this.value(args, Number.POSITIVE_INFINITY);
    const clipped = fitted(whole, this.maxBytes);
    if (clipped === whole || typeof whole !== "object" || Array.isArray(whole)) return clipped;
    const each = Object.entries(whole ?? {}).map(([k, v]) => [k, fitted(v, this.maxBytes / 2)]);
    return fitted(Object.fromEntries(each), this.maxBytes);
  }
}

/** `kept` says how many bytes to keep, of those at either end that there is room for. */
function fitted(value: Json, limit: number, kept = wholePieces): Json {
  const text = Buffer.from(typeof value === "string" ? value : JSON.stringify(value));
  if (text.length <= limit) return value;
  const room = Math.floor(limit / 3);
  const head = kept(text.subarray(0, room));
  const tail = text.length - kept(text.subarray(-room).toReversed());
  const marker = digests(text.toString("utf8", head, tail));
  return `${text.toString("utf8", 0, head)}\n[clipped ${marker}]\n${text.toString("utf8", tail)}`;
}

/** Cuts after a count of lines or commas, not of bytes, so that noise does not move the cuts. */
function wholePieces(bytes: Uint8Array): number {
  const ends = [...bytes.keys()].filter((at) => BREAKS.includes(bytes[at] ?? 0));
  return (ends.slice(0, MOST_PIECES).at(-1) ?? -1) + 1;
}

function digests(text: string): string {
  const clean = text.replace(NOISE, "");
  const content = clean.length < text.length / 5 ? text : clean; // mostly ids: keep them
  return `sha256:${sha256(content).slice(0, 32)} id_f${sha256(text).slice(0, 15)}`;
}
