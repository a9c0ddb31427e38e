/** Copies any value as JSON, so that the agent cannot change it before it is sent. */

import { createHash } from "node:crypto";

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };

const DEEPEST = 100;

/** Keys are sorted. What cannot be read is null, which is unknown and matches nothing. */
export function snapshot(value: unknown): Json {
  try {
    return plain(value, DEEPEST);
  } catch {
    return null; // a cycle, an object with no visible fields, or a getter that throws
  }
}

export function sha256(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}

function plain(value: unknown, depth: number): Json {
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (value === undefined || value === null || typeof value === "function") return null;
  if (typeof value !== "object" || value instanceof RegExp) return String(value);
  if (depth === 0) throw new RangeError("nested too deeply");
  if (value instanceof Error) return `${value.name}: ${value.message}`;
  if (value instanceof ArrayBuffer) return describe(new Uint8Array(value));
  if (ArrayBuffer.isView(value)) {
    return describe(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  }
  if ("toJSON" in value && typeof value.toJSON === "function") {
    return plain(value.toJSON(), depth - 1);
  }
  if (Array.isArray(value) || value instanceof Set || value instanceof Map) {
    return Array.from(value as Iterable<unknown>, (item) => plain(item, depth - 1));
  }
  return fields(value, depth);
}

function fields(value: object, depth: number): Json {
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  const kind = Object.getPrototypeOf(value)?.constructor?.name ?? "Object";
  if (entries.length === 0 && kind !== "Object") {
    throw new TypeError("as `{}`, every Promise or Response would equal every other");
  }
  entries.sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(entries.map(([name, item]) => [name, plain(item, depth - 1)]));
}

function describe(bytes: Uint8Array): string {
  return `[${bytes.length} bytes sha256:${sha256(bytes)}]`;
}
