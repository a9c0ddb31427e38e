/** What an agent reports. Field names are those on the wire. */

export type Labels = Record<string, string | number | boolean>;
export type Outcome = "success" | "failure" | "stopped";

export interface Bounds {
  max_iterations?: number;
  max_seconds?: number;
  max_cost_usd?: number;
  max_tokens?: number;
}

export interface Common {
  session_id: string;
  id?: string;
  seq?: number;
  /** Epoch seconds or milliseconds, or ISO 8601. */
  ts?: number | string;
  agent?: string;
  parent_session_id?: string;
  labels?: Labels;
  run_id?: string;
}

export interface Spend {
  cost_usd?: number;
  tokens?: number;
}

/** Absent `args`, `output` and `state` are unknown, and match nothing. */
export interface ToolCall extends Spend {
  tool: string;
  args?: unknown;
  output?: unknown;
  status?: "ok" | "error";
  state?: unknown;
}

/** One reply of a model, or its failure. The gateway prices it if it has no `cost_usd`. */
export interface ModelTurn extends Spend {
  /** The visible text and then the reasoning, or the error. Absent, it is unknown. */
  text?: unknown;
  status?: "ok" | "error";
  model?: string;
  provider?: string;
  /** The cached ones included. */
  input_tokens?: number;
  cached_input_tokens?: number;
  output_tokens?: number;
}

export interface Checkpoint extends Spend {
  iteration?: number;
  input?: unknown;
  output?: unknown;
  ok?: boolean;
  metrics?: Record<string, number>;
}

export interface Start {
  bounds?: Bounds;
  contract?: Record<string, unknown>;
}

export type Content =
  | ({ type?: "tool_call" } & ToolCall)
  | ({ type: "model_turn" } & ModelTurn)
  | { type: "user_turn" }
  | ({ type: "session_start" } & Start)
  | ({ type: "checkpoint" } & Checkpoint)
  | { type: "resume"; bounds?: Bounds }
  | { type: "pardon" | "stop"; reason?: string }
  | { type: "session_end"; outcome?: Outcome };

export type Event = Common & Content;

type Check = [expected: string, holds: (value: unknown) => boolean];

const LAST_TS = 4_102_444_800; // 2100-01-01; a larger number is milliseconds or a mistake
const FIRST_MILLISECONDS = 946_684_800_000; // 2000-01-01
const TYPES =
  "tool_call model_turn user_turn session_start checkpoint resume pardon stop session_end";

const name = (most: number): Check => [
  `text of 1 to ${most} characters`,
  (value) => typeof value === "string" && value !== "" && [...value].length <= most,
];
const oneOf = (...choices: unknown[]): Check => [
  `one of ${choices.join(", ")}`,
  (value) => choices.includes(value),
];
const upTo = (most: number, value: unknown) =>
  typeof value === "number" && value >= 0 && value <= most;
const seconds = (ts: unknown) => {
  if (typeof ts === "string") return Date.parse(ts) / 1000;
  return typeof ts === "number" && ts >= FIRST_MILLISECONDS ? ts / 1000 : ts;
};
const count: Check = [
  "a whole number, 0 or more",
  (value) => Number.isInteger(value) && upTo(2 ** 53, value),
];

const CHECKS: Record<string, Check> = {
  v: oneOf(1),
  type: oneOf(...TYPES.split(" ")),
  session_id: name(512),
  parent_session_id: name(512),
  id: name(512),
  agent: name(256),
  tool: name(256),
  model: name(256),
  provider: name(256),
  seq: count,
  tokens: count,
  input_tokens: count,
  cached_input_tokens: count,
  output_tokens: count,
  iteration: count,
  cost_usd: ["a number, 0 or more", (value) => upTo(1e12, value)],
  status: oneOf("ok", "error"),
  outcome: oneOf("success", "failure", "stopped"),
  ts: [
    "epoch seconds, epoch milliseconds from 2000 to 2100, or ISO 8601",
    (value) => upTo(LAST_TS, seconds(value)),
  ],
};

/** Why the event is invalid, or undefined if it is valid. The gateway checks nested fields. */
export function faultOf(event: object): string | undefined {
  const fields = event as Record<string, unknown>;
  const isCall = (fields.type ?? "tool_call") === "tool_call";
  for (const [field, [expected, holds]] of Object.entries(CHECKS)) {
    const required = field === "session_id" || (field === "tool" && isCall);
    if ((required || fields[field] != null) && !holds(fields[field])) {
      return `\`${field}\` is ${JSON.stringify(fields[field])?.slice(0, 80)}; expected ${expected}`;
    }
  }
  return undefined;
}
